// Flash attention for decoding, where latency counts. Four warps share 16 queries: each scores a quarter
// of a block's keys, and sums a quarter of the columns. Each segment of a long sequence is a task of its
// own, and a second kernel folds them, with the arithmetic that prompts use.
#pragma once

#include "backend/cuda/kernels/attention_task.cuh"

namespace isotone::cuda {
namespace {

constexpr int kSmallWarps = 4;

__device__ inline float* partial_result(const AttentionArguments& a, int slot, int head) {
  return a.partials +
         (int64_t{slot} * a.group * a.cache.kv_heads + head) * (a.cache.padded_dim + kPartialExtra);
}

// Each of these stores a warp's share of the columns, which starts at `column`.
template <int kDim, int kColumns>
__device__ inline void store_partial(const AttentionArguments& a, const Assignment& work,
                                     const Queries<kDim>& queries, const SegmentSoftmax<kColumns>& softmax,
                                     int column) {
#pragma unroll
  for (int r = 0; r < 2; ++r) {
    const float total = lane_sum<4>(softmax.total[r]);
    if (!queries.exist[r]) continue;
    const int slot = work.task.first_partial + queries.rows[r] * work.task.segments + work.task.segment;
    auto* partial = reinterpret_cast<float2*>(partial_result(a, slot, queries.heads[r]));
#pragma unroll
    for (int j = 0; j < kColumns / 8; ++j)
      partial[column / 2 + 4 * j + lane_index() % 4] = {softmax.sums[4 * j + 2 * r],
                                                        softmax.sums[4 * j + 2 * r + 1]};
    if (threadIdx.x % 4 == 0 && column == 0) partial[kDim / 2] = {softmax.maximum[r], total};
  }
}

template <int kDim, int kColumns>
__device__ inline void store_result(const AttentionArguments& a, const Assignment& work,
                                    const Queries<kDim>& queries, const FoldedSegments<kColumns>& result,
                                    int column) {
#pragma unroll
  for (int r = 0; r < 2; ++r) {
    if (queries.exist[r])
      result.store(queries.place(a, work, a.output, r) + column, r,
                   a.head_dim - column - lane_index() % 4 * 2);
  }
}

// Gives every warp the products of the queries with all of a block's keys.
template <int kDim>
__device__ inline void share_products(float (&scores)[32], const Queries<kDim>& queries,
                                      CacheRing<kDim, true>& ring, int warp, int& turn) {
  __shared__ float4 shared[2][8][32];
  float own[8] = {};
  const uint32_t keys = ring.acquire() + warp * 16 * kChunkColumns * 2;
#pragma unroll
  for (int strip = 0; strip < kDim / 64; ++strip)
    multiply_by_warp<16, false>(own, queries.narrowed[strip], keys + strip * kStripBytes);
  turn ^= 1;
  shared[turn][2 * warp][lane_index()] = {own[0], own[1], own[2], own[3]};
  shared[turn][2 * warp + 1][lane_index()] = {own[4], own[5], own[6], own[7]};
  ring.release();
  asm volatile("bar.sync 1, %0;" ::"n"(32 * kSmallWarps) : "memory");
#pragma unroll
  for (int j = 0; j < 8; ++j) {
    const float4 four = shared[turn][j][lane_index()];
    scores[4 * j] = four.x, scores[4 * j + 1] = four.y, scores[4 * j + 2] = four.z,
               scores[4 * j + 3] = four.w;
  }
}

template <int kDim>
__device__ inline void attend_small(const AttentionArguments& a, const Assignment& work,
                                    CacheRing<kDim, true>& ring, int warp, int& turn) {
  constexpr int kColumns = kDim / kSmallWarps;
  const int column = warp * kColumns;
  const bool has_second_rows = work.task.rows * a.group > 8;
  const Queries<kDim> queries(a, work, 0,
                              /*counts=*/warp == 0 && work.end * kBlockPositions > work.last_position);
  FoldedSegments<kColumns> result{
      .folds = {first_fold(a, queries.heads[0]), first_fold(a, queries.heads[1])}};
#pragma unroll 1
  for (int block = work.begin; block < work.end;) {
    SegmentSoftmax<kColumns> softmax;
#pragma unroll 1
    do {
      float scores[32];
      share_products(scores, queries, ring, warp, turn);
      Fragment weights = {};
#pragma unroll
      for (int r = 0; r < 2; ++r) {
        if (r == 1 && !has_second_rows) break;
        queries.score(scores, r, a, work, block);
        softmax.advance(scores, weights, r);
      }
      const uint32_t values = ring.acquire() + column / 64 * kStripBytes;
#pragma unroll
      for (int strip = 0; 64 * strip < kColumns; ++strip) {
        multiply_by_warp < kColumns<64 ? kColumns : 64, true>(softmax.sums + 32 * strip, weights,
                                                              values + strip * kStripBytes, column % 64 / 8);
      }
      ring.release();
    } while (++block < work.end && block % kSegmentBlocks != 0);
    if (work.task.segment < 0) {
      result.add(softmax);
      continue;
    }
    return store_partial(a, work, queries, softmax, column);
  }
  store_result(a, work, queries, result, column);
}

template <int kDim>
__global__ __launch_bounds__(kSmallAttentionThreads, kDim <= 128 ? 3 : 1) void attention_small(
    const __grid_constant__ AttentionArguments a, const int32_t* halted) {
  if (!begin_kernel(halted)) return;
  __shared__ uint64_t barriers[2 * kMaxSlots];
  CacheRing<kDim, true> ring(a, barriers, kSmallWarps);
  const int warp = warp_index();
  if (warp == kSmallWarps) return ring.feed(a);
  int turn = 0;
  for_each_assignment(a, [&](const Assignment& work) { attend_small(a, work, ring, warp, turn); });
}

}  // namespace
}  // namespace isotone::cuda
