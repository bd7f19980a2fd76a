// Attention for the query heads of one KV head, as an online softmax over cache blocks. Scores are in
// base 2. Lanes are keys when scoring and dimensions when mixing values, so every sum runs in
// order, whatever the vector width and however many queries share a pass.
#pragma once

#include "backend/cpu/kernel_set.h"
#include "backend/cpu/kernels/basis.h"
#include "backend/cpu/kernels/math.h"
#include "backend/cpu/kernels/small_product.h"
#include "program/step.h"

namespace isotone::cpu {
namespace {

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
    load_queries(job_.queries, job_.query_stride, job_.cache.head_dim, queries_);
    if (const BasisJob* basis = job_.basis; kHasBasis && basis != nullptr)
      load_queries(basis->queries, basis->query_stride, basis->head_dim, basis->scratch);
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
  static constexpr bool kHasBasis = kRowsTogether<Element> == 2;

  // One form of the head's blocks.
  template <class Stored>
  struct Form {
    const HeadCache& cache;
    const int32_t* blocks;

    // A block's keys come first.
    const Stored* keys(int block) const {
      return reinterpret_cast<const Stored*>(cache.base + blocks[block] * cache.block_stride);
    }
    int key_size() const { return cache.head_dim * kBlockPositions / kRowsTogether<Stored>; }
    int size() const { return key_size() + cache.padded_dim * kBlockPositions / kRowsTogether<Stored>; }
    const float* scales(int block) const { return reinterpret_cast<const float*>(keys(block) + size()); }
  };

  void load_queries(const float* queries, int stride, int head_dim, float* scaled) const {
    const float factor = job_.soft_cap == 0 ? job_.scale * kLog2E : job_.scale / job_.soft_cap;
    for (int q = 0; q < count_; ++q) {
      const float* query = queries + int64_t{q / job_.group} * stride + q % job_.group * head_dim;
      for (int i = 0; i < dim_; i += kLanes)
        store(scaled + q * dim_ + i, load_up_to(query + i, head_dim - i) * factor);
    }
  }

  // While a block's keys (half 0) or values (half 1) are in use. Each of the next blocks is cut into
  // quarters, and each quarter is fetched a slice at a time as the block draws near.
  template <class Stored>
  Lookahead look_ahead(const Form<Stored>& form, int block, int half) const {
    constexpr int kAhead = Lookahead::kStreams / 4;
    const int quarter = form.size() * sizeof(Stored) / 4;
    Lookahead lookahead;
    for (int ahead = 1; ahead <= kAhead; ++ahead) {
      const auto* start = reinterpret_cast<const std::byte*>(form.keys(lesser(block + ahead, last_block_)));
      start += (2 * (kAhead - ahead) + half) * (quarter / (2 * kAhead));
      for (int i = 0; i < 4; ++i) lookahead.streams[4 * (ahead - 1) + i] = start + i * quarter;
    }
    if constexpr (kIsCode<Stored>) {
      const float* scales = form.scales(lesser(block + 2, last_block_)) + half * kBlockPositions;
      for (int i = 0; i < kBlockPositions; i += kCacheLine / sizeof(float))
        __builtin_prefetch(scales + i, 0, 2);
    }
    return lookahead;
  }

  void add_block(int block) {
    const int start = block * kBlockPositions - job_.first_position;
    int first_token = greater(0, start - job_.ahead);
    const int end_token = lesser(job_.tokens, start + kBlockPositions + job_.behind);
    if constexpr (kIsCode<Element>) {
      const int end_hot = lesser(end_token, start + (job_.hot_reach + 1) * kBlockPositions);
      if (job_.hot_blocks != nullptr && end_hot > first_token) {
        add_tokens<uint16_t>({job_.hot, job_.hot_blocks}, block, first_token, end_hot);
        first_token = end_hot;
      }
    }
    if (first_token < end_token)
      add_tokens<Element>({job_.cache, job_.blocks}, block, first_token, end_token);
  }

  // Lets tokens [first_token, end_token) attend to one form of a block.
  template <class Stored>
  void add_tokens(const Form<Stored> form, int block, int first_token, int end_token) {
    // Token t sees the block's keys [begin + t, end + t), short of `limit`.
    const int begin = job_.first_position - job_.behind - block * kBlockPositions;
    const int end = job_.first_position + job_.ahead + 1 - block * kBlockPositions;
    const int limit = lesser(kBlockPositions, job_.end_position - block * kBlockPositions);
    const int first = first_token * job_.group;
    const int count = (end_token - first_token) * job_.group;
    const Stored* keys = form.keys(block);
    const Stored* values = keys + form.key_size();
    Lookahead lookahead = look_ahead(form, block, 0);

    multiply_small<Stored>({queries_ + first * dim_, dim_, keys, kBlockPositions, form.cache.head_dim,
                            nullptr, scores_, kBlockPositions, &lookahead},
                           count, widened_);
    if constexpr (kIsCode<Stored>) scale_scores(form.scales(block), count);
    if (kHasBasis && job_.basis != nullptr) add_basis_scores({*job_.basis, dim_, block, limit}, first, count);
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

    lookahead = look_ahead(form, block, 1);
    constexpr int kRows = kRowsTogether<Stored>;
    const int depth = (lesser(limit, end + end_token - 1) + kRows - 1) / kRows * kRows;
    float* states = states_ + first * state_size_;
    if constexpr (kRows == 2) {
      if (job_.basis != nullptr) {
        BasisBlock(*job_.basis, dim_, block, limit)
            .add_values(values, form.scales(block) + kBlockPositions, lookahead, widened_);
        return multiply_small<float>(
            {scores_, kBlockPositions, widened_, dim_, depth, carries_, states, state_size_, nullptr}, count,
            nullptr);
      }
    }
    if constexpr (kIsCode<Stored>) scale_scores(form.scales(block) + kBlockPositions, count);
    multiply_small<Stored>(
        {scores_, kBlockPositions, values, dim_, depth, carries_, states, state_size_, &lookahead}, count,
        widened_);
  }

  // Multiplies each query's scores, or weights, by the scales of the block's positions.
  void scale_scores(const float* scales, int count) const {
    for (float* scores = scores_; count > 0; --count, scores += kBlockPositions) {
      ISOTONE_UNROLL
      for (int i = 0; i < kBlockPositions; i += kLanes)
        store(scores + i, load<Floats>(scores + i) * load<Floats>(scales + i));
    }
  }

  void add_basis_scores(const BasisBlock& basis, int first, int count) const {
    float* queries = job_.basis->scratch;
    basis.turn_keys(reinterpret_cast<uint16_t*>(queries + count_ * dim_), widened_);
    for (int q = 0; q < count; ++q) carries_[q] = 1;
    multiply_small<float>({queries + first * dim_, dim_, widened_, kBlockPositions, dim_, carries_, scores_,
                           kBlockPositions, nullptr},
                          count, nullptr);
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
  if (job.cache.bits == 8) return Attend<uint8_t>(job).run();
  if (job.cache.bits == 4) return Attend<Nibbles>(job).run();
  job.cache.f32 ? Attend<float>(job).run() : Attend<uint16_t>(job).run();
}

}  // namespace
}  // namespace isotone::cpu
