// Narrows the few rows of a draft with all of their loads in flight at once, to the bits that rows.cuh gives.
#pragma once

#include "backend/cuda/kernels/draft_arguments.h"
#include "backend/cuda/kernels/rows.cuh"

namespace isotone::cuda {
namespace {

__device__ inline float largest_of(float largest, const float4& q) {
  return fmaxf(fmaxf(largest, fmaxf(fabsf(q.x), fabsf(q.y))), fmaxf(fabsf(q.z), fabsf(q.w)));
}

__device__ inline void store_narrowed(uint16_t* to, const float4& q) {
  *reinterpret_cast<uint2*>(to) = {narrow_pair(q.x, q.y), narrow_pair(q.z, q.w)};
}

// Row i goes to `to` + i * stride. False, with the block synchronised either way, if narrow_row() must do it.
__device__ inline bool narrow_together(const RowSource& source, int rows, uint16_t* to, int stride) {
  constexpr int kStride = 4 * kRowThreads, kQuads = kWidestRowsTogether / kStride, kWarps = kRowThreads / 32;
  __shared__ float squares[kMatvecRows][kWarps];
  const int width = source.input.width;
  const Normaliser& norm = source.norm;
  if (width % 4 != 0 || norm.centres || norm.bias != nullptr || width > kWidestRowsTogether) return false;
  const int first = 4 * threadIdx.x;
  const auto load = [&](const float* from, int i, bool wanted) {
    const int column = first + i * kStride;
    return wanted && column < width ? __ldcg(reinterpret_cast<const float4*>(from + column)) : float4{};
  };
  float4 x[kMatvecRows][kQuads], scales[kQuads];
#pragma unroll
  for (int i = 0; i < kQuads; ++i) scales[i] = load(norm.scale, i, norm.scale != nullptr);
  const float share = 1.0F / width;
  await_inputs();
#pragma unroll
  for (int row = 0; row < kMatvecRows; ++row) {
#pragma unroll
    for (int i = 0; i < kQuads; ++i)
      x[row][i] = load(source.input.data + row * source.input.stride, i, row < rows);
  }
  if (norm.scale != nullptr) {
#pragma unroll
    for (int row = 0; row < kMatvecRows; ++row) {
      float sum = 0;
#pragma unroll
      for (const float4& q : x[row]) sum += fmaf(q.x, q.x, q.y * q.y) + fmaf(q.z, q.z, q.w * q.w);
      sum = lane_sum(sum);
      if (lane_index() == 0) squares[row][threadIdx.x / 32] = sum;
    }
    __syncthreads();
#pragma unroll
    for (int row = 0; row < kMatvecRows; ++row) {
      const float gain =
          rsqrtf(fmaf(lane_sum<kWarps>(squares[row][lane_index() % kWarps]), share, norm.epsilon));
#pragma unroll
      for (int i = 0; i < kQuads; ++i) {
        float4& q = x[row][i];
        q = {q.x * gain * scales[i].x, q.y * gain * scales[i].y, q.z * gain * scales[i].z,
             q.w * gain * scales[i].w};
      }
    }
  }
  float largest = 0;
#pragma unroll
  for (int row = 0; row < kMatvecRows; ++row) {
#pragma unroll
    for (int i = 0; i < kQuads; ++i) {
      if (row >= rows || first + i * kStride >= source.padded_columns) continue;
      largest = largest_of(largest, x[row][i]);
      store_narrowed(to + row * stride + first + i * kStride, x[row][i]);
    }
  }
  return !__syncthreads_or(largest > source.guard.threshold);
}

}  // namespace
}  // namespace isotone::cuda
