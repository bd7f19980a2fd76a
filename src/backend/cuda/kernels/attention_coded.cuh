// Flash attention over codes. The warps that attend are those of the f16 kernels, and so is their arithmetic.
#pragma once

#include "backend/cuda/kernels/attention_large.cuh"
#include "backend/cuda/kernels/attention_small.cuh"
#include "backend/cuda/kernels/decode_tiles.cuh"

namespace isotone::cuda {
namespace {

template <int kDim>
__global__ __launch_bounds__(kSmallCodedThreads, kDim <= 128 ? 2 : 1) void coded_small(
    const __grid_constant__ CodedAttentionArguments c, const int32_t* halted) {
  if (!begin_kernel(halted)) return;
  __shared__ uint64_t barriers[2 * kMaxSlots], code_barriers[kDecodingWarps][kMostCodeSlots];
  const AttentionArguments& a = c.attention;
  CacheRing<kDim, true> ring(a, barriers, kSmallWarps, kDecodingWarps);
  const int warp = warp_index();
  if (warp >= kSmallWarps)
    return TileDecoder(c, ring, code_barriers[warp - kSmallWarps], warp - kSmallWarps).feed();
  int turn = 0;
  for_each_assignment(a, [&](const Assignment& work) { attend_small(a, work, ring, warp, turn); });
}

template <int kDim>
__global__ __launch_bounds__(kLargeAttentionThreads,
                             1) void coded_large(const __grid_constant__ CodedAttentionArguments c,
                                                 const int32_t* halted) {
  if (!begin_kernel(halted)) return;
  constexpr int kWarps = kLargeTaskQueries / 16;
  __shared__ uint64_t barriers[2 * kMaxSlots], code_barriers[kDecodingWarps][kMostCodeSlots];
  const AttentionArguments& a = c.attention;
  LargeRing<kDim> ring(a, barriers, kWarps, kDecodingWarps);
  const int warp = warp_index();
  if (warp >= kWarps) {
    if constexpr (kHopper) asm volatile("setmaxnreg.dec.sync.aligned.u32 56;");
    TileDecoder(c, ring, code_barriers[warp - kWarps], warp - kWarps).feed();
  } else {
    if constexpr (kHopper) asm volatile("setmaxnreg.inc.sync.aligned.u32 224;");
    for_each_assignment(a, [&](const Assignment& work) { attend_large(a, work, ring, warp); });
  }
}

// Four columns of a row whose segments were split up, as fold_segments adds them.
__device__ inline float4 fold_quad(const AttentionArguments& a, const RowPlace& place, int head, int column) {
  constexpr int kTogether = 16;
  const int end = place.position / kSegmentPositions + 1;
  SegmentFold fold = first_fold(a, head);
  float4 sum{};
  await_inputs();
  for (int first = first_seen(a, place.position) / kSegmentPositions; first < end; first += kTogether) {
    float4 sums[kTogether];
    float2 weights[kTogether];
#pragma unroll
    for (int i = 0; i < kTogether; ++i) {
      const float* partial = partial_result(a, place.first_partial + min(first + i, end - 1), head);
      sums[i] = __ldcg(reinterpret_cast<const float4*>(partial + column));
      weights[i] = __ldcg(reinterpret_cast<const float2*>(partial + a.cache.padded_dim));
    }
    // Keeps all of the loads ahead of the first sum.
    __syncwarp();
#pragma unroll
    for (int i = 0; i < kTogether; ++i) {
      if (first + i >= end) break;
      fold.add(weights[i].x, weights[i].y);
      sum = {fold.mix(sum.x, sums[i].x), fold.mix(sum.y, sums[i].y), fold.mix(sum.z, sums[i].z),
             fold.mix(sum.w, sums[i].w)};
    }
  }
  const float normaliser = fold.normaliser();
  return {sum.x * normaliser, sum.y * normaliser, sum.z * normaliser, sum.w * normaliser};
}

// Folds what was split up, and spreads every output back. A warp takes 128 columns of a head; the grid is
// [rows, heads / kCodingWarps, columns / 128].
__global__ __launch_bounds__(32 * kCodingWarps) void finish_heads(
    const __grid_constant__ CodedAttentionArguments c, const int32_t* halted) {
  if (!begin_kernel(halted)) return;
  const AttentionArguments& a = c.attention;
  const int head = blockIdx.y * kCodingWarps + warp_index();
  if (head >= a.group * a.cache.kv_heads) return;
  const RowPlace place = a.places[blockIdx.x];
  const int column = blockIdx.z * 128 + 4 * lane_index();
  const int read = min(column, a.head_dim - 4);
  float4 x;
  if (place.first_partial >= 0) {
    x = fold_quad(a, place, head, read);
  } else {
    await_inputs();
    x = __ldcg(reinterpret_cast<const float4*>(a.output.data + int64_t{blockIdx.x} * a.output.stride +
                                               head * a.head_dim + read));
  }
  x = spread_quad(x, c.coded);
  float* to = c.result.data + int64_t{blockIdx.x} * c.result.stride + head * c.result_dim + column;
  if (c.result_dim % 4 == 0) {
    if (column < c.result_dim) *reinterpret_cast<float4*>(to) = x;
    return;
  }
  const float elements[4] = {x.x, x.y, x.z, x.w};
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    if (column + i < c.result_dim) to[i] = elements[i];
  }
}

}  // namespace
}  // namespace isotone::cuda
