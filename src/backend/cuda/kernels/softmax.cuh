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
  __device__ float mix(float so_far, float of_segment) const {
    return fmaf(so_far, old_weight, of_segment * new_weight);
  }
  __device__ float normaliser() const { return __fdividef(1, total); }
};

// The online softmax within one segment, with the sums of kColumns columns. Scores are in units of log 2.
template <int kColumns>
struct SegmentSoftmax {
  float sums[kColumns / 2] = {};
  float maximum[2] = {-INFINITY, -INFINITY};
  float total[2] = {};  // of the lane's own keys

  // Turns one block's scores for row `r` into weights, and rescales what came before.
  __device__ void advance(const float (&scores)[32], Fragment& weights, int r) {
    float highest[8];
#pragma unroll
    for (int j = 0; j < 8; ++j) highest[j] = fmaxf(scores[4 * j + 2 * r], scores[4 * j + 2 * r + 1]);
    const float before = maximum[r];
    maximum[r] = fmaxf(before, lane_max<4>(tree(highest, [](float x, float y) { return fmaxf(x, y); })));
    const float base = softmax_base(maximum[r]);
    const float decay = power_of_two(before - base);
    float pairs[8];
#pragma unroll
    for (int j = 0; j < 8; ++j) {
      const float first = power_of_two(scores[4 * j + 2 * r] - base);
      const float second = power_of_two(scores[4 * j + 2 * r + 1] - base);
      pairs[j] = first + second;
      weights[2 * j + r] = narrow_pair(first, second);
    }
    total[r] = fmaf(total[r], decay, tree(pairs, [](float x, float y) { return x + y; }));
#pragma unroll
    for (int j = 0; j < kColumns / 8; ++j) sums[4 * j + 2 * r] *= decay, sums[4 * j + 2 * r + 1] *= decay;
  }

  template <class Combine>
  __device__ static float tree(const float (&x)[8], Combine combine) {
    return combine(combine(combine(x[0], x[1]), combine(x[2], x[3])),
                   combine(combine(x[4], x[5]), combine(x[6], x[7])));
  }
};

// Folds segments in turn.
template <int kColumns>
struct FoldedSegments {
  float sums[kColumns / 2] = {};
  SegmentFold folds[2];

  __device__ void add(const SegmentSoftmax<kColumns>& segment) {
#pragma unroll
    for (int r = 0; r < 2; ++r) folds[r].add(segment.maximum[r], lane_sum<4>(segment.total[r]));
#pragma unroll
    for (int i = 0; i < kColumns / 2; ++i) sums[i] = folds[i / 2 % 2].mix(sums[i], segment.sums[i]);
  }

  // `to` is the lane's first pair of row `r`, and has `columns` columns after it.
  __device__ void store(float* to, int r, int columns) const {
    const float normaliser = folds[r].normaliser();
#pragma unroll
    for (int j = 0; j < kColumns / 8; ++j) {
      if (8 * j < columns)
        *reinterpret_cast<float2*>(to + 8 * j) = {sums[4 * j + 2 * r] * normaliser,
                                                  sums[4 * j + 2 * r + 1] * normaliser};
    }
  }
};

}  // namespace
}  // namespace isotone::cuda
