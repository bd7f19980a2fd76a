// The sampler's last kernel: top-k, top-p, min-p and the draw, over a list of candidates in any order.
#pragma once

#include "backend/cuda/kernels/sampler.cuh"

namespace isotone::cuda {
namespace {

// The candidates whose ranks lie in [worst, best], and whose weights are at least `least`.
struct Candidates {
  const uint64_t* ranks;
  uint32_t count;
  float best_logit, temperature;
  Wide worst, best, least = 1;

  template <class Body>
  __device__ void for_each(Body body) const {
#pragma unroll 4
    for (uint32_t i = threadIdx.x; i < count; i += kPickThreads) {
      const Wide rank = ranks[i];
      if (rank < worst || rank > best) continue;
      const Wide weight = sampling::weight(logit_of(rank), best_logit, temperature);
      if (weight >= least) body(rank, weight);
    }
  }

  template <class Term, class Combine>
  __device__ Wide reduce(Term term, Combine combine) const {
    Wide result = 0;
    for_each([&](Wide rank, Wide weight) { result = combine(result, term(rank, weight)); });
    return reduce_block(result, combine);
  }

  __device__ Wide share(uint64_t part) const {
    return sampling::share(reduce([](Wide, Wide weight) { return weight; }, Plus()), part);
  }
};

// The sum of `x` over the lanes up to and including this one.
__device__ inline Wide running_lanes(Wide x) {
  for (int step = 1; step < 32; step *= 2) {
    const Wide before = __shfl_up_sync(kAllLanes, x, step);
    if (lane_index() >= step) x += before;
  }
  return x;
}

// The same over the block's threads.
__device__ inline Wide running_total(Wide x) {
  __shared__ Wide of_warp[32];
  x = running_lanes(x);
  if (lane_index() == 31) of_warp[threadIdx.x / 32] = x;
  __syncthreads();
  return x + reduce_lanes(lane_index() < threadIdx.x / 32 ? of_warp[lane_index()] : 0, Plus());
}

// Narrows `set` to the one candidate at which the running total, best first, of weights or of ones
// reaches `target`. Each round spreads the remaining ranks over a bucket a thread, and keeps one.
__device__ __noinline__ Candidates find_crossing(Candidates set, Wide target, bool weighted) {
  __shared__ uint32_t members[kPickThreads], low_sums[kPickThreads], high_sums[kPickThreads];
  __shared__ Wide found_bucket, found_before, found_members;
  target = max(target, Wide{1});
  do {
    const int shift = max(0, 54 - __clzll(set.best - set.worst));
    members[threadIdx.x] = low_sums[threadIdx.x] = high_sums[threadIdx.x] = 0;
    __syncthreads();
    set.for_each([&](Wide rank, Wide weight) {
      const int bucket = (set.best - rank) >> shift;
      const auto low = static_cast<uint32_t>(weight);
      atomicAdd(members + bucket, 1);
      if (weighted)
        atomicAdd(high_sums + bucket, (weight >> 32) + (atomicAdd(low_sums + bucket, low) > ~low));
    });
    __syncthreads();
    const Wide own =
        weighted ? Wide{high_sums[threadIdx.x]} << 32 | low_sums[threadIdx.x] : members[threadIdx.x];
    const Wide before = running_total(own) - own;
    if (before < target && before + own >= target)
      found_bucket = threadIdx.x, found_before = before, found_members = members[threadIdx.x];
    __syncthreads();
    target -= found_before;
    set.best -= found_bucket << shift;
    set.worst = set.best - min(set.best - set.worst, (Wide{1} << shift) - 1);
  } while (found_members > 1);
  return set;
}

__device__ inline Wide least_weight(const sampling::Rule& rule) {
  return max(Wide{1}, Wide{sampling::share(sampling::kFullWeight, sampling::fraction(rule.min_p))});
}

__device__ inline Wide pick_by_narrowing(Candidates set, const DrawOrder& order) {
  const sampling::Rule& rule = order.rule;
  set.worst = ~set.reduce([](Wide rank, Wide) { return ~rank; }, Larger());
  if (rule.top_k > 0 && set.count > rule.top_k) set.worst = find_crossing(set, rule.top_k, false).worst;
  if (rule.top_p < 1) set.worst = find_crossing(set, set.share(sampling::fraction(rule.top_p)), true).worst;
  set.least = least_weight(rule);
  set = find_crossing(set, set.share(sampling::mulberry32(rule.seed, order.n)), true);
  return set.reduce([](Wide rank, Wide) { return rank; }, Larger());
}

constexpr int kLaneCandidates = 4;
constexpr int kShortList = 32 * kLaneCandidates;

// The place in a sorted short list, spread over a warp, at which the running total reaches its share.
__device__ inline int find_share(const Wide (&weights)[kLaneCandidates], uint64_t part) {
  Wide own = 0;
  for (const Wide weight : weights) own += weight;
  Wide running = running_lanes(own);
  const Wide target = sampling::share(__shfl_sync(kAllLanes, running, 31), part);
  running -= own;
  int short_of = 0;
  for (const Wide weight : weights) short_of += (running += weight) < max(target, Wide{1});
  return __reduce_add_sync(kAllLanes, short_of);
}

// Only the first warp gets the result.
__device__ inline Wide pick_by_sorting(const Candidates& set, const DrawOrder& order) {
  __shared__ Wide unsorted[kShortList], ranks[kShortList], sorted_weights[kShortList];
  const bool holds = threadIdx.x < set.count;
  const Wide own = holds ? set.ranks[threadIdx.x] : 0;
  if (holds) unsorted[threadIdx.x] = own;
  __syncthreads();
  if (holds) {
    int place = 0;
#pragma unroll 8
    for (uint32_t i = 0; i < set.count; ++i) place += unsorted[i] > own;
    ranks[place] = own;
    sorted_weights[place] = sampling::weight(logit_of(own), set.best_logit, set.temperature);
  }
  __syncthreads();
  if (threadIdx.x >= 32) return 0;
  const sampling::Rule& rule = order.rule;
  Wide weights[kLaneCandidates];
  const auto keep = [&](int count, Wide least) {
    for (int i = 0; i < kLaneCandidates; ++i) {
      const int place = kLaneCandidates * threadIdx.x + i;
      weights[i] = place < count && sorted_weights[place] >= least ? sorted_weights[place] : 0;
    }
  };
  int kept = rule.top_k > 0 ? min(rule.top_k, static_cast<int>(set.count)) : set.count;
  keep(kept, 1);
  if (rule.top_p < 1) kept = find_share(weights, sampling::fraction(rule.top_p)) + 1;
  keep(kept, least_weight(rule));
  return ranks[find_share(weights, sampling::mulberry32(rule.seed, order.n))];
}

// A block an output.
__global__ __launch_bounds__(kPickThreads) void pick_token(const __grid_constant__ SamplerArguments a,
                                                           const int32_t* halted) {
  // Another block of this kernel may set the flag, so the threads must agree on what they saw.
  if (__syncthreads_or(!begin_kernel(halted))) return;
  const DrawOrder order = a.orders[blockIdx.x];
  const sampling::Rule& rule = order.rule;
  await_inputs();
  const Survey& survey = a.surveys[blockIdx.x];
  const bool saw_nan = __syncthreads_or(threadIdx.x < kSamplerSlices && survey.saw_nan[threadIdx.x]);
  Wide picked = survey.best_rank;
  if (survey.candidates > 1) {
    Candidates set{a.candidates + int64_t{blockIdx.x} * a.logits.width,
                   survey.candidates,
                   logit_of(picked),
                   rule.temperature,
                   0,
                   picked};
    picked = set.count <= kShortList ? pick_by_sorting(set, order) : pick_by_narrowing(set, order);
  }
  if (threadIdx.x != 0) return;
  const int32_t id = picked == 0 ? 0 : sampling::id_of(picked);
  a.sampled[order.sampled_index] = id;
  *order.result = {
      survey.total_weight,   survey.best_logit, a.logits.data[int64_t{blockIdx.x} * a.logits.stride + id],
      picked == 0 ? -1 : id, saw_nan,           *a.status};
  if (a.stops == nullptr) return;
  for (int i = 0; i < order.stop_count; ++i) {
    if (order.stop_ids[i] != id || a.stops[2 + blockIdx.x] != 0) continue;
    a.stops[2 + blockIdx.x] = 1;
    if (atomicAdd(a.stops + 1, 1) == gridDim.x - 1) a.stops[0] = 1;
  }
}

}  // namespace
}  // namespace isotone::cuda
