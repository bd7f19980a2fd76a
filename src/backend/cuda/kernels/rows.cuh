// Normalising a row and narrowing it to f16, by a block of kRowThreads threads. The same functions
// serve alone and at the start of a small product, so the bits are the same.
#pragma once

#include "backend/cuda/kernels/arguments.h"
#include "backend/cuda/kernels/primitives.cuh"

namespace isotone::cuda {
namespace {

template <bool kMaximum>
__device__ inline float reduce_row(float x) {
  constexpr int kWarps = kRowThreads / 32;
  __shared__ float of_warp[kWarps];
  x = kMaximum ? lane_max(x) : lane_sum(x);
  if (lane_index() == 0) of_warp[threadIdx.x / 32] = x;
  __syncthreads();
  x = of_warp[lane_index() % kWarps];
  __syncthreads();
  return kMaximum ? lane_max<kWarps>(x) : lane_sum<kWarps>(x);
}

// The power of two that brings `largest` under the threshold.
__device__ inline float guard_factor(const Guard& guard, float largest) {
  if (!(largest > guard.threshold) || !isfinite(largest)) return 1;
  const int excess = (__float_as_int(largest) >> 23) - (__float_as_int(guard.threshold) >> 23) + 1;
  return __int_as_float((127 - min(excess, 126)) << 23);
}

// One row, read four columns at a time. Its first kHeld quads a thread stay in registers.
class RowReader {
 public:
  // The norm's weights are read ahead, and may be while the input is still being written.
  __device__ RowReader(const Activations& input, const Normaliser& norm) : input_(input), norm_(norm) {
#pragma unroll
    for (int i = 0; i < kHeld; ++i) held_scales_[i] = norm.scale ? load(norm.scale, column_of(i)) : float4{};
  }

  __device__ void start(int row) {
    values_ = input_.data + int64_t{row} * input_.stride;
#pragma unroll
    for (int i = 0; i < kHeld; ++i) held_[i] = load(values_, column_of(i));
    if (norm_.scale == nullptr) return;
    mean_ = 0;
    if (norm_.centres) mean_ = average([](float x) { return x; });
    gain_ = rsqrtf(average([this](float x) { return (x - mean_) * (x - mean_); }) + norm_.epsilon);
  }

  // Calls body(column, four normalised values) up to column `end`, with zeros beyond the width.
  template <class Body>
  __device__ void for_each(int end, Body body) const {
    visit(end, [&](int column, float4 x, const float4* held_scale) {
      if (norm_.scale != nullptr) {
        const float4 scale = held_scale ? *held_scale : load(norm_.scale, column);
        x = {(x.x - mean_) * gain_ * scale.x, (x.y - mean_) * gain_ * scale.y, (x.z - mean_) * gain_ * scale.z, (x.w - mean_) * gain_ * scale.w};
        if (norm_.bias != nullptr) {
          const float4 bias = load(norm_.bias, column);
          x = {x.x + bias.x, x.y + bias.y, x.z + bias.z, x.w + bias.w};
        }
      }
      const int left = input_.width - column;
      body(column, float4{left > 0 ? x.x : 0, left > 1 ? x.y : 0, left > 2 ? x.z : 0, left > 3 ? x.w : 0});
    });
  }

 private:
  static constexpr int kHeld = 2;
  static constexpr int kBatch = 5;  // quads loaded together, beyond those held

  __device__ static int column_of(int quad) { return (quad * kRowThreads + threadIdx.x) * 4; }

  __device__ float4 load(const float* row, int column) const {
    return column < input_.width ? __ldcg(reinterpret_cast<const float4*>(row + column)) : float4{};
  }

  template <class Body>
  __device__ void visit(int end, Body body) const {
#pragma unroll 1
    for (int first = kHeld; first * kRowThreads * 4 < end; first += kBatch) {
      float4 batch[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) batch[i] = load(values_, column_of(first + i));
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        if (column_of(first + i) < end) body(column_of(first + i), batch[i], nullptr);
      }
    }
#pragma unroll
    for (int i = 0; i < kHeld; ++i) {
      if (column_of(i) < end) body(column_of(i), held_[i], &held_scales_[i]);
    }
  }

  template <class Term>
  __device__ float average(Term term) const {
    float sum = 0;
    visit(input_.width, [&](int column, float4 x, const float4*) {
      const int left = input_.width - column;
      sum += (term(x.x) + (left > 1 ? term(x.y) : 0)) + ((left > 2 ? term(x.z) : 0) + (left > 3 ? term(x.w) : 0));
    });
    return reduce_row<false>(sum) / input_.width;
  }

  const Activations& input_;
  const Normaliser& norm_;
  const float* values_ = nullptr;
  float4 held_[kHeld];
  float4 held_scales_[kHeld];
  float mean_ = 0;
  float gain_ = 1;
};

// Calls store(column, four f16) for the reader's row, and returns the scale that restores it. Ends
// with the block synchronised.
template <class Store>
__device__ inline float narrow_row(const RowReader& reader, int padded_columns, const Guard& guard, Store store) {
  float factor = 1;
#pragma unroll 1
  for (bool last = false;; last = true) {
    float largest = 0;
    reader.for_each(padded_columns, [&](int column, float4 x) {
      largest = fmaxf(fmaxf(largest, fmaxf(fabsf(x.x), fabsf(x.y))), fmaxf(fabsf(x.z), fabsf(x.w)));
      store(column, uint2{narrow_pair(x.x * factor, x.y * factor), narrow_pair(x.z * factor, x.w * factor)});
    });
    if (!__syncthreads_or(largest > guard.threshold)) return 1;
    if (last) return 1 / factor;
    factor = guard_factor(guard, reduce_row<true>(largest));
  }
}

// A block a row.
__global__ __launch_bounds__(kRowThreads, 2) void narrow(const __grid_constant__ NarrowArguments a, const int32_t* halted) {
  if (!begin_kernel(halted)) return;
  const int row = blockIdx.x;
  RowReader reader(a.input, a.norm);
  await_inputs();
  reader.start(row);
  const float scale = narrow_row(reader, a.padded_columns, a.guard, [&](int column, uint2 halves) {
    *reinterpret_cast<uint2*>(a.output.data + swizzled(row, column, a.output.capacity)) = halves;
  });
  if (threadIdx.x != 0) return;
  a.output.scales[row] = scale;
  if (scale != 1) atomicAdd(&a.guard.status->rescaled_rows, 1);
}

__global__ __launch_bounds__(kRowThreads) void norm_rows(const __grid_constant__ NormArguments a, const int32_t* halted) {
  if (!begin_kernel(halted)) return;
  RowReader reader(a.input, a.norm);
  await_inputs();
  reader.start(blockIdx.x);
  float* output = a.output.data + int64_t{blockIdx.x} * a.output.stride;
  reader.for_each(a.input.width, [&](int column, float4 x) { *reinterpret_cast<float4*>(output + column) = x; });
}

}  // namespace
}  // namespace isotone::cuda
