// Attention's arithmetic, for the two rows of scores that a lane has a share in.
#pragma once

#include "backend/cuda/kernels/rows.cuh"
#include "backend/cuda/kernels/tensor_cores.cuh"

namespace isotone::cuda {
namespace {

// What to subtract from scores, given their maximum: finite even when all are masked.
__device__ inline float softmax_base(float maximum) { return maximum == -INFINITY ? 0 : maximum; }

// The running result of the segments so far. A segment that is wholly masked changes nothing.
struct SegmentFold {
  float maximum = -INFINITY;
  float total = 0;
  float old_weight = 0;
  float new_weight = 0;

  __device__ void add(float segment_maximum, float segment_total) {
    const float highest = fmaxf(maximum, segment_maximum);
    old_weight = power_of_two(maximum - softmax_base(highest));
    new_weight = power_of_two(segment_maximum - softmax_base(highest));
    maximum = highest;
    total = mix(total, segment_total);
  }
  __device__ float mix(float so_far, float of_segment) const { return fmaf(so_far, old_weight, of_segment * new_weight); }
  __device__ float normaliser() const { return __frcp_rn(total); }
};

// The online softmax within one segment. Scores are in units of log 2.
template <int kDim>
struct SegmentSoftmax {
  float sums[kDim / 2] = {};
  float maximum[2] = {-INFINITY, -INFINITY};
  float total[2] = {};  // of the lane's own keys

  // Turns one block's scores into weights, and rescales what came before.
  __device__ void advance(const float (&scores)[32], Fragment& weights) {
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      float highest = maximum[r];
#pragma unroll
      for (int j = 0; j < 8; ++j) highest = fmaxf(highest, fmaxf(scores[4 * j + 2 * r], scores[4 * j + 2 * r + 1]));
      highest = lane_max<4>(highest);
      const float base = softmax_base(highest);
      const float decay = power_of_two(maximum[r] - base);
      maximum[r] = highest;
      float block_total = 0;
#pragma unroll
      for (int j = 0; j < 8; ++j) {
        const float first = power_of_two(scores[4 * j + 2 * r] - base);
        const float second = power_of_two(scores[4 * j + 2 * r + 1] - base);
        block_total += first + second;
        weights[2 * j + r] = narrow_pair(first, second);
      }
      total[r] = fmaf(total[r], decay, block_total);
#pragma unroll
      for (int j = 0; j < kDim / 8; ++j) sums[4 * j + 2 * r] *= decay, sums[4 * j + 2 * r + 1] *= decay;
    }
  }
};

// Narrows the lane's share of query `r`, which is zero if `head` is null. Returns what restores it.
template <int kDim>
__device__ inline float narrow_query(Fragment (&queries)[kDim / 64], int r, const float* head, int head_dim, const Guard& guard) {
  float2 pairs[kDim / 8];
  float largest = 0;
#pragma unroll
  for (int u = 0; u < kDim / 8; ++u) {
    const int column = 8 * u + lane_index() % 4 * 2;
    pairs[u] = head && column < head_dim ? __ldcg(reinterpret_cast<const float2*>(head + column)) : float2{};
    largest = fmaxf(largest, fmaxf(fabsf(pairs[u].x), fabsf(pairs[u].y)));
  }
  const float factor = guard_factor(guard, lane_max<4>(largest));
#pragma unroll
  for (int u = 0; u < kDim / 8; ++u) queries[u / 8][u % 8 * 2 + r] = narrow_pair(pairs[u].x * factor, pairs[u].y * factor);
  return __frcp_rn(factor);
}

}  // namespace
}  // namespace isotone::cuda
