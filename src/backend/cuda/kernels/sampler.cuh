// The steps of sampling/arithmetic.h, in three kernels. Two sweep the vocabulary in slices and leave
// a list of candidates; the third, in pick.cuh, picks from it. All sums are of integers, so their order is
// free.
#pragma once

#include "backend/cuda/kernels/arguments.h"
#include "backend/cuda/kernels/primitives.cuh"

namespace isotone::cuda {
namespace {

using Wide = unsigned long long;

__device__ inline float logit_of(uint64_t rank) {
  const uint32_t bits = rank >> 32;
  return __uint_as_float(bits >> 31 ? bits & 0x7fffffff : ~bits);
}

template <class Combine>
__device__ inline Wide reduce_lanes(Wide x, Combine combine) {
  for (int step = 16; step > 0; step /= 2) x = combine(x, __shfl_xor_sync(kAllLanes, x, step));
  return x;
}

// Zero must leave a value as it is under `combine`.
template <class Combine>
__device__ inline Wide reduce_block(Wide x, Combine combine) {
  __shared__ Wide of_warp[32];
  x = reduce_lanes(x, combine);
  __syncthreads();
  if (lane_index() == 0) of_warp[threadIdx.x / 32] = x;
  __syncthreads();
  return reduce_lanes(lane_index() < blockDim.x / 32 ? of_warp[lane_index()] : 0, combine);
}

struct Larger {
  __device__ Wide operator()(Wide a, Wide b) const { return max(a, b); }
};
struct Plus {
  __device__ Wide operator()(Wide a, Wide b) const { return a + b; }
};

// One block's slice of one row of logits. The grid is [kSamplerSlices, outputs], with a bit of shared
// memory for each logit of a slice.
class Slice {
 public:
  __device__ explicit Slice(const SamplerArguments& a) : rule_(a.orders[blockIdx.y].rule) {
    const int length = (a.logits.width + kSamplerSlices - 1) / kSamplerSlices;
    begin_ = blockIdx.x * length;
    end_ = min(begin_ + length, a.logits.width);
    logits_ = a.logits.data + int64_t{blockIdx.y} * a.logits.stride;
    for (int i = threadIdx.x; i * 32 < length; i += kSliceThreads) penalised()[i] = 0;
    __syncthreads();
    const DrawOrder& order = a.orders[blockIdx.y];
    for (int i = threadIdx.x; i < order.penalised_count; i += kSliceThreads) {
      const int id = order.penalised[i] >= 0 ? order.penalised[i] : a.sampled[-1 - order.penalised[i]];
      if (id >= begin_ && id < end_) atomicOr(penalised() + (id - begin_) / 32, 1U << (id - begin_) % 32);
    }
    __syncthreads();
  }

  __device__ const sampling::Rule& rule() const { return rule_; }

  // Calls body(the model's logit, its rank after the penalty or 0 if it is no candidate).
  template <class Body>
  __device__ void for_each(Body body) const {
    constexpr int kBatch = 8;
    for (int first = begin_ + threadIdx.x; first < end_; first += kBatch * kSliceThreads) {
      float batch[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) batch[i] = __ldcg(logits_ + min(first + i * kSliceThreads, end_ - 1));
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const int id = first + i * kSliceThreads;
        if (id >= end_) break;
        const bool repeats = penalised()[(id - begin_) / 32] >> (id - begin_) % 32 & 1;
        const float logit = repeats ? sampling::penalise(batch[i], rule_.penalty) : batch[i];
        body(batch[i], isfinite(logit) && id != rule_.masked_id ? sampling::rank(logit, id) : 0);
      }
    }
  }

 private:
  __device__ static uint32_t* penalised() { return reinterpret_cast<uint32_t*>(aligned_shared_memory()); }

  sampling::Rule rule_;
  const float* logits_;
  int begin_, end_;
};

__global__ void survey_logits(const __grid_constant__ SamplerArguments a, const int32_t* halted) {
  if (!begin_kernel(halted)) return;
  const Slice slice(a);
  await_inputs();
  Wide best_rank = 0;
  float best_logit = -INFINITY;
  bool saw_nan = false;
  slice.for_each([&](float logit, Wide rank) {
    best_rank = max(best_rank, rank);
    if (isfinite(logit)) best_logit = fmaxf(best_logit, logit);
    saw_nan |= isnan(logit);
  });
  best_rank = reduce_lanes(best_rank, Larger());
  best_logit = lane_max(best_logit);
  saw_nan = __syncthreads_or(saw_nan);
  Survey& survey = a.surveys[blockIdx.y];
  const int warp = (blockIdx.x * kSliceThreads + threadIdx.x) / 32;
  if (lane_index() == 0) survey.best_ranks[warp] = best_rank, survey.best_logits[warp] = best_logit;
  if (threadIdx.x == 0) survey.saw_nan[blockIdx.x] = saw_nan;
  if (threadIdx.x == 0 && blockIdx.x == 0) survey.total_weight = survey.candidates = 0;
}

__global__ void gather_candidates(const __grid_constant__ SamplerArguments a, const int32_t* halted) {
  if (!begin_kernel(halted)) return;
  const Slice slice(a);
  await_inputs();
  Survey& survey = a.surveys[blockIdx.y];
  const int other = threadIdx.x + kSliceThreads;
  const Wide own = max(survey.best_ranks[threadIdx.x], survey.best_ranks[other]);
  const float own_logit = fmaxf(survey.best_logits[threadIdx.x], survey.best_logits[other]);
  const Wide best_rank = reduce_block(own, Larger());
  const float best_logit = logit_of(reduce_block(sampling::rank(own_logit, 0), Larger()));

  // At least k candidates are as good as the k-th best of the groups' bests. Its leading bits will do.
  const sampling::Rule& rule = slice.rule();
  Wide bar = rule.greedy ? best_rank : 0;
  if (!rule.greedy && rule.top_k > 0 && rule.top_k <= kSliceThreads) {
    for (Wide bit = Wide{1} << 63; bit >> 44 != 0; bit /= 2) {
      if (__syncthreads_count(own >= (bar | bit)) >= rule.top_k) bar |= bit;
    }
  }
  Wide total = 0;
  slice.for_each([&](float logit, Wide rank) {
    if (logit <= best_logit) total += sampling::weight(logit, best_logit, 1);
    if (rank == 0 || rank < bar) return;
    if (!rule.greedy && sampling::weight(logit_of(rank), logit_of(best_rank), rule.temperature) == 0) return;
    a.candidates[int64_t{blockIdx.y} * a.logits.width + atomicAdd(&survey.candidates, 1)] = rank;
  });
  total = reduce_block(total, Plus());
  if (threadIdx.x != 0) return;
  atomicAdd(&survey.total_weight, total);
  if (blockIdx.x == 0) survey.best_rank = best_rank, survey.best_logit = best_logit;
}

}  // namespace
}  // namespace isotone::cuda
