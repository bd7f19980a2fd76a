// Flash attention over codes. The warps that attend are those of the f16 kernels, and so is their arithmetic.
#pragma once

#include "backend/cuda/kernels/attention_fold.cuh"
#include "backend/cuda/kernels/attention_large.cuh"
#include "backend/cuda/kernels/decode_tiles.cuh"

namespace isotone::cuda {
namespace {

template <int kDim>
__global__ __launch_bounds__(kSmallCodedThreads, kDim <= 128 ? 2 : 1) void coded_small(
    const __grid_constant__ CodedAttentionArguments c, const int32_t* halted) {
  if (!begin_kernel(halted)) return;
  __shared__ uint64_t barriers[2 * kMaxSlots], code_barriers[kBlockPieces][kMostCodeSlots];
  const AttentionArguments& a = c.attention;
  CacheRing<kDim, true> ring(a, barriers, kSmallWarps, kBlockPieces);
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
  __shared__ uint64_t barriers[2 * kMaxSlots], code_barriers[kBlockPieces][kMostCodeSlots];
  const AttentionArguments& a = c.attention;
  LargeRing<kDim> ring(a, barriers, kWarps, kBlockPieces);
  const int warp = warp_index();
  if (warp >= kWarps) {
    if constexpr (kHopper) asm volatile("setmaxnreg.dec.sync.aligned.u32 56;");
    TileDecoder(c, ring, code_barriers[warp - kWarps], warp - kWarps).feed();
  } else {
    if constexpr (kHopper) asm volatile("setmaxnreg.inc.sync.aligned.u32 224;");
    for_each_assignment(a, [&](const Assignment& work) { attend_large(a, work, ring, warp); });
  }
}

// Spreads 128 columns of a head's output back, and stores the lane's four, which start at `column`.
__device__ inline void store_spread(const CodedAttentionArguments& c, float4 x, int head, int column) {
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

// Finishes the rows whose segments were split up, in the grid of fold_segments.
__global__ __launch_bounds__(kFoldThreads) void fold_coded(const __grid_constant__ CodedAttentionArguments c,
                                                           const int32_t* halted) {
  if (!begin_kernel(halted)) return;
  __shared__ float4 folded[kFoldThreads / 4];
  const RowPlace place = c.attention.places[blockIdx.x];
  if (place.first_partial < 0) return;
  const int first = blockIdx.z * kFoldThreads;
  reinterpret_cast<float*>(folded)[threadIdx.x] = fold_column(c.attention, place, first + threadIdx.x);
  __syncthreads();
  if (threadIdx.x < kFoldThreads / 4)
    store_spread(c, folded[threadIdx.x], blockIdx.y, first + 4 * threadIdx.x);
}

// Finishes the other rows. A warp takes 128 columns of a head; the grid is [rows, heads / kCodingWarps,
// columns / 128].
__global__ __launch_bounds__(32 * kCodingWarps) void spread_outputs(
    const __grid_constant__ CodedAttentionArguments c, const int32_t* halted) {
  if (!begin_kernel(halted)) return;
  const AttentionArguments& a = c.attention;
  const int head = blockIdx.y * kCodingWarps + warp_index();
  if (head >= a.group * a.cache.kv_heads || a.places[blockIdx.x].first_partial >= 0) return;
  const int column = blockIdx.z * 128 + 4 * lane_index();
  const float* from = a.output.data + int64_t{blockIdx.x} * a.output.stride + head * a.head_dim;
  await_inputs();
  store_spread(c, __ldcg(reinterpret_cast<const float4*>(from + min(column, a.head_dim - 4))), head, column);
}

}  // namespace
}  // namespace isotone::cuda
