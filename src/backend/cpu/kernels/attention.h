// Attention for the query heads of one KV head, as an online softmax over cache blocks. Scores are in
// base 2. Lanes are keys when scoring and dimensions when mixing values, so every sum runs in
// order, whatever the vector width and however many queries share a pass.
#pragma once

#include "backend/cpu/kernel_set.h"
#include "backend/cpu/kernels/math.h"
#include "program/step.h"

namespace isotone::cpu {
namespace {

constexpr int kQueryTile = 6;

ISOTONE_INLINE Floats load_elements(const float* at) { return load<Floats>(at); }
ISOTONE_INLINE Floats load_elements(const uint16_t* at) { return load_halves(at); }

// The cache that comes next, fetched a line for each line used. Memory is fastest when read as several
// streams, so the lines are taken from kStreams places in turn.
struct Lookahead {
  static constexpr unsigned kStreams = 16;
  const std::byte* streams[kStreams];

  ISOTONE_INLINE void fetch(unsigned line) const {
    __builtin_prefetch(streams[line % kStreams] + line / kStreams * kCacheLine, 0, 2);
  }
};

// out[query, lane] = carry[query] * out[query, lane] + sum over i of left[query, i] * right[i, lane]
template <class Element>
struct SmallProduct {
  const float* left;
  int left_stride;
  const Element* right;
  int lanes;  // also the stride of `right`
  int depth;
  const float* carry;  // null starts from zero
  float* out;
  int out_stride;
  const Lookahead* lookahead;  // null to fetch nothing
};

template <int kQueries, int kVectors, class Element>
ISOTONE_INLINE void multiply_lanes(const SmallProduct<Element>& job, int query, int lane) {
  float* out = job.out + query * job.out_stride + lane;
  Floats sums[kQueries][kVectors];
  ISOTONE_UNROLL
  for (int i = 0; i < kQueries * kVectors; ++i) {
    const int q = i / kVectors;
    sums[q][i % kVectors] =
        job.carry == nullptr
            ? Floats{}
            : load<Floats>(out + q * job.out_stride + i % kVectors * kLanes) * job.carry[query + q];
  }
  const float* left = job.left + query * job.left_stride;
  const Element* right = job.right + lane;
  constexpr int kStepBytes = kVectors * kLanes * sizeof(Element);
  const bool fetches = job.lookahead != nullptr && query == 0;
  unsigned used = lane * job.depth * sizeof(Element);
  for (int i = 0; i < job.depth; ++i, right += job.lanes, used += kStepBytes) {
    if (fetches && (kStepBytes >= kCacheLine || used % kCacheLine == 0)) {
      ISOTONE_UNROLL
      for (int line = 0; line * kCacheLine < kStepBytes; ++line)
        job.lookahead->fetch(used / kCacheLine + line);
    }
    Floats row[kVectors];
    ISOTONE_UNROLL
    for (int v = 0; v < kVectors; ++v) row[v] = load_elements(right + v * kLanes);
    ISOTONE_UNROLL
    for (int q = 0; q < kQueries; ++q) {
      const Floats factor = splat(left[q * job.left_stride + i]);
      ISOTONE_UNROLL
      for (int v = 0; v < kVectors; ++v) sums[q][v] = fma(factor, row[v], sums[q][v]);
    }
  }
  ISOTONE_UNROLL
  for (int i = 0; i < kQueries * kVectors; ++i) {
    store(out + i / kVectors * job.out_stride + i % kVectors * kLanes, sums[i / kVectors][i % kVectors]);
  }
}

template <int kQueries, class Element>
void multiply_queries(const SmallProduct<Element> job, int query, int count) {
  if constexpr (kQueries > 1) {
    if (count < kQueries) return multiply_queries<kQueries - 1>(job, query, count);
  }
  constexpr int kWide = kAttentionVectors * kLanes;
  int lane = 0;
  for (; lane + kWide <= job.lanes; lane += kWide)
    multiply_lanes<kQueries, kAttentionVectors>(job, query, lane);
  if constexpr (kWide > 16) {
    for (; lane < job.lanes; lane += kLanes) multiply_lanes<kQueries, 1>(job, query, lane);
  }
}

// With many queries it pays to widen f16 once, into `widened`.
template <class Element>
void multiply_small(const SmallProduct<Element>& job, int queries, float* widened) {
  if constexpr (sizeof(Element) == 2) {
    if (queries > 3 * kQueryTile) {
      for (int i = 0; i < job.depth * job.lanes; i += kLanes) {
        if (2 * i % kCacheLine == 0) job.lookahead->fetch(2 * i / kCacheLine);
        store(widened + i, load_halves(job.right + i));
      }
      return multiply_small<float>({job.left, job.left_stride, widened, job.lanes, job.depth, job.carry,
                                    job.out, job.out_stride, nullptr},
                                   queries, nullptr);
    }
  }
  for (int query = 0, tiles = (queries + kQueryTile - 1) / kQueryTile; tiles > 0; --tiles) {
    const int count = (queries - query + tiles - 1) / tiles;
    multiply_queries<kQueryTile>(job, query, count);
    query += count;
  }
}

// Turns a block's scores, of which [begin, end) are visible, into weights. Updates the query's highest
// score and lane totals, and returns the factor by which its earlier output shrinks.
ISOTONE_INLINE float weigh_block(float* scores, int begin, int end, float& highest, float* totals) {
  constexpr int kVectors = kBlockPositions / kLanes;
  if (begin > 0 || end < kBlockPositions) {
    for (int i = 0; i < kBlockPositions; i += kLanes) {
      const Ints keys = lane_numbers() + i;
      store(scores + i, (keys >= begin) & (keys < end) ? load<Floats>(scores + i) : splat(-kInfinity));
    }
  }
  Floats top = splat(highest);
  ISOTONE_UNROLL
  for (int v = 0; v < kVectors; ++v) top = max(load<Floats>(scores + v * kLanes), top);
  const float raised = max_lane(top);
  const Floats carry = exp2(splat(highest - raised));
  highest = raised;
  Floats sums[kSumVectors];
  ISOTONE_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    if (v < kSumVectors) sums[v] = load<Floats>(totals + v * kLanes) * carry;
    const Floats weights = exp2(load<Floats>(scores + v * kLanes) - raised);
    store(scores + v * kLanes, weights);
    sums[v % kSumVectors] += weights;
  }
  ISOTONE_UNROLL
  for (int v = 0; v < kSumVectors; ++v) store(totals + v * kLanes, sums[v]);
  return carry[0];
}

// A state whose total is zero has seen no key.
inline void fold_state(float* total, const float* later, int padded_dim) {
  float* tail = total + padded_dim;
  const float* later_tail = later + padded_dim;
  if (later_tail[1] == 0) return;
  if (tail[1] == 0) {
    std::memcpy(total, later, (padded_dim + 2) * sizeof(float));
    return;
  }
  const float highest = later_tail[0] > tail[0] ? later_tail[0] : tail[0];
  const Floats keep = exp2(splat(tail[0] - highest));
  const Floats take = exp2(splat(later_tail[0] - highest));
  for (int i = 0; i < padded_dim; i += kLanes)
    store(total + i, fma(load<Floats>(later + i), take, load<Floats>(total + i) * keep));
  tail[1] = fma(splat(later_tail[1]), take, tail[1] * keep)[0];
  tail[0] = highest;
}

inline void finish_state(const float* state, const float* sink, int head_dim, int padded_dim, float* output) {
  const float sunk = sink == nullptr ? 0 : exp2(splat(*sink * kLog2E - state[padded_dim]))[0];
  const float inverse = 1 / (state[padded_dim + 1] + sunk);
  for (int i = 0; i < head_dim; i += kLanes)
    store_up_to(output + i, head_dim - i, load<Floats>(state + i) * inverse);
}

template <class Element>
class Attend {
 public:
  explicit Attend(const AttentionJob& job)
      : job_(job),
        count_(job.tokens * job.group),
        dim_(job.cache.padded_dim),
        state_size_(dim_ + kStateTail),
        last_block_((lesser(job.first_position + job.tokens + job.ahead, job.end_position) - 1) /
                    kBlockPositions),
        widened_(job.scratch),
        queries_(widened_ + kBlockPositions * dim_),
        states_(queries_ + count_ * dim_),
        scores_(states_ + count_ * state_size_),
        totals_(scores_ + count_ * kBlockPositions),
        carries_(totals_ + count_ * kSumLanes) {}

  void run() {
    load_queries();
    const int first_key = greater(0, job_.first_position - job_.behind);
    const int end_block = lesser(last_block_ + 1, job_.end_segment * kSegmentBlocks);
    for (int q = 0; q < count_; ++q) job_.states[q * state_size_ + dim_ + 1] = 0;
    for (int block = greater(first_key / kBlockPositions, job_.first_segment * kSegmentBlocks);
         block < end_block;) {
      std::memset(states_, 0, sizeof(float) * count_ * state_size_);
      std::memset(totals_, 0, sizeof(float) * count_ * kSumLanes);
      for (int q = 0; q < count_; ++q) states_[q * state_size_ + dim_] = -kInfinity;
      for (const int end = lesser(end_block, (block / kSegmentBlocks + 1) * kSegmentBlocks); block < end;
           ++block) {
        add_block(block);
      }
      for (int q = 0; q < count_; ++q) {
        states_[q * state_size_ + dim_ + 1] = total_of(totals_ + q * kSumLanes);
        fold_state(job_.states + q * state_size_, states_ + q * state_size_, dim_);
      }
    }
  }

 private:
  static constexpr int kSegmentBlocks = kSegmentPositions / kBlockPositions;

  void load_queries() {
    const int head_dim = job_.cache.head_dim;
    const float factor = job_.soft_cap == 0 ? job_.scale * kLog2E : job_.scale / job_.soft_cap;
    for (int q = 0; q < count_; ++q) {
      const float* query =
          job_.queries + int64_t{q / job_.group} * job_.query_stride + q % job_.group * head_dim;
      for (int i = 0; i < head_dim; i += kLanes) {
        store(queries_ + q * dim_ + i, load_up_to(query + i, head_dim - i) * factor);
      }
    }
  }

  const Element* keys_of(int block) const {
    return reinterpret_cast<const Element*>(job_.cache.base + job_.blocks[block] * job_.cache.block_stride);
  }

  // While a block's keys (half 0) or values (half 1) are in use. Each of the next blocks is cut into
  // quarters, and each quarter is fetched a slice at a time as the block draws near.
  Lookahead look_ahead(int block, int half) const {
    constexpr int kAhead = Lookahead::kStreams / 4;
    const int quarter = (job_.cache.head_dim + dim_) * kBlockPositions * sizeof(Element) / 4;
    Lookahead lookahead;
    for (int ahead = 1; ahead <= kAhead; ++ahead) {
      const auto* start = reinterpret_cast<const std::byte*>(keys_of(lesser(block + ahead, last_block_)));
      start += (2 * (kAhead - ahead) + half) * (quarter / (2 * kAhead));
      for (int i = 0; i < 4; ++i) lookahead.streams[4 * (ahead - 1) + i] = start + i * quarter;
    }
    return lookahead;
  }

  void add_block(int block) {
    // Token t sees the block's keys [begin + t, end + t), short of `limit`.
    const int begin = job_.first_position - job_.behind - block * kBlockPositions;
    const int end = job_.first_position + job_.ahead + 1 - block * kBlockPositions;
    const int limit = lesser(kBlockPositions, job_.end_position - block * kBlockPositions);
    const int first_token = greater(0, 1 - end);
    const int end_token = lesser(job_.tokens, kBlockPositions - begin);
    const int first = first_token * job_.group;
    const int count = (end_token - first_token) * job_.group;
    const int head_dim = job_.cache.head_dim;
    const Element* keys = keys_of(block);
    Lookahead lookahead = look_ahead(block, 0);
    const int key_elements = head_dim * kBlockPositions;

    multiply_small<Element>({queries_ + first * dim_, dim_, keys, kBlockPositions, head_dim, nullptr, scores_,
                             kBlockPositions, &lookahead},
                            count, widened_);
    for (int i = 0; job_.soft_cap != 0 && i < count * kBlockPositions; i += kLanes) {
      store(scores_ + i, tanh(load<Floats>(scores_ + i)) * (job_.soft_cap * kLog2E));
    }
    for (int token = first_token, q = 0; token < end_token; ++token) {
      for (int head = 0; head < job_.group; ++head, ++q) {
        carries_[q] =
            weigh_block(scores_ + q * kBlockPositions, begin + token, lesser(end + token, limit),
                        states_[(first + q) * state_size_ + dim_], totals_ + (first + q) * kSumLanes);
      }
    }
    lookahead = look_ahead(block, 1);
    multiply_small<Element>(
        {scores_, kBlockPositions, keys + key_elements, dim_, lesser(limit, end + end_token - 1), carries_,
         states_ + first * state_size_, state_size_, &lookahead},
        count, widened_);
  }

  const AttentionJob& job_;
  int count_;  // of queries: [token, head]
  int dim_;
  int state_size_;
  int last_block_;
  float* widened_;  // [position, dim] or [dim, position]
  float* queries_;  // [query, dim], scaled
  float* states_;   // of the current segment
  float* scores_;   // [query, position]
  float* totals_;   // [query, kSumLanes]
  float* carries_;  // [query]
};

inline void attend(const AttentionJob& job) {
  job.cache.f32 ? Attend<float>(job).run() : Attend<uint16_t>(job).run();
}

}  // namespace
}  // namespace isotone::cpu
