// Folds the segments that attention_small.cuh spread over the card.
#pragma once

#include "backend/cuda/kernels/attention_small.cuh"

namespace isotone::cuda {
namespace {

// One column of a split row's output, by a block of kFoldThreads in a grid of [rows, heads, head_dim /
// kFoldThreads]. Partial results come through shared memory, many segments at a time.
__device__ inline float fold_column(const AttentionArguments& a, const RowPlace& place, unsigned column) {
  constexpr int kQuadsAtOnce = 5;
  __shared__ float4 staged[kQuadsAtOnce * kFoldThreads];
  const int quads = (a.cache.padded_dim + kPartialExtra) / 4;
  const int at_once = kQuadsAtOnce * kFoldThreads / quads;
  const int end = place.position / kSegmentPositions + 1;
  SegmentFold fold = first_fold(a, blockIdx.y);
  float sum = 0;
  for (int first = first_seen(a, place.position) / kSegmentPositions; first < end; first += at_once) {
    const float4* from[kQuadsAtOnce];
#pragma unroll
    for (int i = 0; i < kQuadsAtOnce; ++i) {
      const unsigned quad = i * kFoldThreads + threadIdx.x;
      from[i] = reinterpret_cast<const float4*>(
                    partial_result(a, place.first_partial + min(first + quad / quads, end - 1), blockIdx.y)) +
                quad % quads;
      asm volatile("" : "+l"(from[i]));
    }
    await_inputs();
    float4 loaded[kQuadsAtOnce];
#pragma unroll
    for (int i = 0; i < kQuadsAtOnce; ++i) loaded[i] = __ldcg(from[i]);
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kQuadsAtOnce; ++i) staged[i * kFoldThreads + threadIdx.x] = loaded[i];
    __syncthreads();
    if (column >= a.head_dim) continue;
#pragma unroll 4
    for (int i = 0; i < min(at_once, end - first); ++i) {
      const float4 weights = staged[(i + 1) * quads - 1];
      fold.add(weights.x, weights.y);
      sum = fold.mix(sum, reinterpret_cast<const float*>(staged + i * quads)[column]);
    }
  }
  return sum * fold.normaliser();
}

[[maybe_unused]] __global__ __launch_bounds__(kFoldThreads) void fold_segments(
    const __grid_constant__ AttentionArguments a, const int32_t* halted) {
  if (!begin_kernel(halted)) return;
  const RowPlace place = a.places[blockIdx.x];
  if (place.first_partial < 0) return;
  const unsigned column = (kVaried ? blockIdx.z * kFoldThreads : 0) + threadIdx.x;
  const float folded = fold_column(a, place, column);
  if (column < a.head_dim)
    a.output.data[int64_t{blockIdx.x} * a.output.stride + blockIdx.y * a.head_dim + column] = folded;
}

}  // namespace
}  // namespace isotone::cuda
