// Normalising a row and narrowing it to f16, by a block of kRowThreads threads. The same functions
// serve alone and at the start of a small product, so the bits are the same.
#pragma once

#include "backend/cuda/kernels/arguments.h"
#include "backend/cuda/kernels/primitives.cuh"

namespace isotone::cuda {
namespace {

// The block must synchronise between two calls.
template <bool kMaximum>
__device__ inline float reduce_row(float x) {
  constexpr int kWarps = kRowThreads / 32;
  __shared__ float of_warp[kWarps];
  x = kMaximum ? lane_max(x) : lane_sum(x);
  if (lane_index() == 0) of_warp[threadIdx.x / 32] = x;
  __syncthreads();
  x = of_warp[lane_index() % kWarps];
  return kMaximum ? lane_max<kWarps>(x) : lane_sum<kWarps>(x);
}

// The power of two that brings `largest` under the threshold.
__device__ inline float guard_factor(float threshold, float largest) {
  if (!(largest > threshold) || !isfinite(largest)) return 1;
  const int excess = (__float_as_int(largest) >> 23) - (__float_as_int(threshold) >> 23) + 1;
  return __int_as_float((127 - min(excess, 126)) << 23);
}

// Any row under any norm, an element at a time.
class NormedRow {
 public:
  __device__ NormedRow(const float* values, int width, const Normaliser& norm)
      : values_(values), norm_(norm) {
    if (norm.scale == nullptr) return;
#pragma unroll 1
    for (int pass = norm.centres ? 0 : 1; pass < 2; ++pass) {
      float sum = 0;
#pragma unroll 1
      for (int i = threadIdx.x; i < width; i += kRowThreads) {
        const float x = values[i] - mean_;
        sum += pass == 0 ? x : x * x;
      }
      const float average = reduce_row<false>(sum) / width;
      __syncthreads();
      if (pass == 0) mean_ = average;
      gain_ = rsqrtf(average + norm.epsilon);
    }
  }

  __device__ float operator[](int i) const {
    if (norm_.scale == nullptr) return values_[i];
    return (values_[i] - mean_) * gain_ * norm_.scale[i] + (norm_.bias ? norm_.bias[i] : 0);
  }

 private:
  const float* values_;
  const Normaliser& norm_;
  float mean_ = 0;
  float gain_ = 1;
};

// Where the narrowed elements of one row go: 64 in a strip, in groups of 8 permuted by `twist`.
struct NarrowTarget {
  uint16_t* data;
  int strip_stride;
  int twist;

  __device__ uint16_t* at(unsigned column) const {
    return data + column / kChunkColumns * int64_t{strip_stride} + (column % kChunkColumns ^ twist);
  }
};

// The usual row, in as few instructions as may be: whole quads, under an RMS norm or none. A thread
// holds kQuads of them at once, which under a norm must be all it has. False if the row needs the guard.
template <int kQuads, bool kNormalises>
__device__ inline bool narrow_quickly(const RowSource& source, const float* values,
                                      const NarrowTarget& target) {
  constexpr int kStride = 4 * kRowThreads;
  const auto load = [&](float4(&quads)[kQuads], const float* from, int first) {
#pragma unroll
    for (int i = 0; i < kQuads; ++i) {
      quads[i] = first + i * kStride < source.input.width
                     ? __ldcg(reinterpret_cast<const float4*>(from + first + i * kStride))
                     : float4{};
    }
  };
  int first = 4 * threadIdx.x;
  float4 x[kQuads], scales[kQuads];
  if constexpr (kNormalises) load(scales, source.norm.scale, first);
  const float share = 1.0F / source.input.width;
  float largest = 0;
  await_inputs();
#pragma unroll 1
  do {
    load(x, values, first);
    if constexpr (kNormalises) {
      float sum = 0;
#pragma unroll
      for (const float4& q : x) sum += fmaf(q.x, q.x, q.y * q.y) + fmaf(q.z, q.z, q.w * q.w);
      const float gain = rsqrtf(fmaf(reduce_row<false>(sum), share, source.norm.epsilon));
#pragma unroll
      for (int i = 0; i < kQuads; ++i) {
        x[i] = {x[i].x * gain * scales[i].x, x[i].y * gain * scales[i].y, x[i].z * gain * scales[i].z,
                x[i].w * gain * scales[i].w};
      }
    }
    uint16_t* to = target.at(first);
#pragma unroll
    for (int i = 0; i < kQuads; ++i, to += kStride / kChunkColumns * int64_t{target.strip_stride}) {
      const float4& q = x[i];
      largest = fmaxf(fmaxf(largest, fmaxf(fabsf(q.x), fabsf(q.y))), fmaxf(fabsf(q.z), fabsf(q.w)));
      if (first + i * kStride < source.padded_columns)
        *reinterpret_cast<uint2*>(to) = {narrow_pair(q.x, q.y), narrow_pair(q.z, q.w)};
    }
    first += kQuads * kStride;
  } while (!kNormalises && first < source.padded_columns);
  return !__syncthreads_or(largest > source.guard.threshold);
}

__device__ inline float narrow_carefully(const RowSource& source, const float* values,
                                         const NarrowTarget& target) {
  await_inputs();
  const int width = source.input.width;
  const NormedRow row(values, width, source.norm);
  float largest = 0;
#pragma unroll 1
  for (int i = threadIdx.x; i < width; i += kRowThreads) largest = fmaxf(largest, fabsf(row[i]));
  const float factor = guard_factor(source.guard.threshold, reduce_row<true>(largest));
#pragma unroll 1
  for (int i = threadIdx.x; i < source.padded_columns; i += kRowThreads) {
    *target.at(i) = __half_as_ushort(__float2half_rn(i < width ? row[i] * factor : 0));
  }
  __syncthreads();
  return 1 / factor;
}

// Waits for the inputs, narrows one row and pads it with zeros. Returns the scale that restores it, with
// the block synchronised.
__device__ inline float narrow_row(const RowSource& source, int row, const NarrowTarget& target) {
  const float* values = source.input.data + int64_t{row} * source.input.stride;
  const int width = source.input.width;
  const Normaliser& norm = source.norm;
  bool done = false;
  if (width % 4 == 0 && !norm.centres && norm.bias == nullptr) {
    if (width <= 2 * 4 * kRowThreads) {
      done = norm.scale ? narrow_quickly<2, true>(source, values, target)
                        : narrow_quickly<2, false>(source, values, target);
    } else if (norm.scale == nullptr) {
      done = narrow_quickly<7, false>(source, values, target);
    } else if (width <= 4 * 4 * kRowThreads) {
      done = narrow_quickly<4, true>(source, values, target);
    }
  }
  return __builtin_expect(done, 1) ? 1 : narrow_carefully(source, values, target);
}

}  // namespace
}  // namespace isotone::cuda
