// Flash attention for prompts. Eight warps hold 16 queries each, and run the segments in turn.
#pragma once

#include "backend/cuda/kernels/attention_task.cuh"

namespace isotone::cuda {
namespace {

// The largest heads leave too few registers for Hopper's asynchronous products.
template <int kDim>
constexpr bool kByWarp = !kHopper || kDim > 128;

template <int kDim>
using LargeRing = CacheRing<kDim, kByWarp<kDim>>;

// Takes the next tiles of the ring: values to sum by `weights`, keys to score, or one and then the other.
template <bool kValues, bool kKeys, int kDim>
__device__ inline void multiply_tiles(float (&sums)[kDim / 2], const Fragment& weights, float (&scores)[32],
                                      const Queries<kDim>& queries, LargeRing<kDim>& ring) {
  LargeRing<kDim> ahead = ring;
  const uint32_t values = kValues ? ahead.acquire() : 0;
  if constexpr (kValues) ahead.advance();
  const uint32_t keys = kKeys ? ahead.acquire() : 0;
  if constexpr (kKeys) {
#pragma unroll
    for (int i = 0; i < 32; ++i) scores[i] = 0;
    pin(scores);
  }
  if constexpr (kValues) pin(sums);
  if constexpr (!kByWarp<kDim>) begin_products();
  if constexpr (kKeys) {
#pragma unroll
    for (int strip = 0; strip < kDim / 64; ++strip)
      multiply_tile<64, false, kByWarp<kDim>>(scores, queries.narrowed[strip], keys + strip * kStripBytes);
  }
  if constexpr (kValues) {
#pragma unroll
    for (int strip = 0; strip < kDim / 64; ++strip)
      multiply_tile<64, true, kByWarp<kDim>>(sums + 32 * strip, weights, values + strip * kStripBytes);
  }
  if constexpr (!kByWarp<kDim>) {
    commit_products();
    await_products<0>();
  }
  if constexpr (kKeys) pin(scores);
  if constexpr (kValues) pin(sums);
  if constexpr (kKeys) ring.release();
  if constexpr (kValues) ring.release();
}

// Blocks [begin, end). One block's values are summed together with the next one's scores, so that one
// group of warps has the tensor cores while the other works out its softmax.
template <int kDim>
__device__ inline void attend_segment(SegmentSoftmax<kDim>& softmax, const Queries<kDim>& queries,
                                      const AttentionArguments& a, const Assignment& work,
                                      LargeRing<kDim>& ring, int begin, int end) {
  float scores[32];
  Fragment weights;
  multiply_tiles<false, true>(softmax.sums, weights, scores, queries, ring);
#pragma unroll 1
  for (int block = begin;;) {
    queries.score(scores, 0, a, work, block);
    queries.score(scores, 1, a, work, block);
    softmax.advance(scores, weights, 0);
    softmax.advance(scores, weights, 1);
    pin(weights);
    if (++block == end) break;
    multiply_tiles<true, true>(softmax.sums, weights, scores, queries, ring);
  }
  multiply_tiles<true, false>(softmax.sums, weights, scores, queries, ring);
}

template <int kDim>
__device__ inline void attend_large(const AttentionArguments& a, const Assignment& work,
                                    LargeRing<kDim>& ring, int warp) {
  const Queries<kDim> queries(a, work, 16 * warp, /*counts=*/true);
  FoldedSegments<kDim> result{.folds = {first_fold(a, queries.heads[0]), first_fold(a, queries.heads[1])}};
#pragma unroll 1
  for (int begin = work.begin, end = 0; begin < work.end; begin = end) {
    end = min(work.end, (begin / kSegmentBlocks + 1) * kSegmentBlocks);
    SegmentSoftmax<kDim> softmax;
    attend_segment(softmax, queries, a, work, ring, begin, end);
    result.add(softmax);
  }
#pragma unroll
  for (int r = 0; r < 2; ++r) {
    if (queries.exist[r])
      result.store(queries.place(a, work, a.output, r), r, a.head_dim - lane_index() % 4 * 2);
  }
}

template <int kDim>
__global__ __launch_bounds__(kLargeAttentionThreads,
                             1) void attention_large(const __grid_constant__ AttentionArguments a,
                                                     const int32_t* halted) {
  if (!begin_kernel(halted)) return;
  constexpr int kWarps = kLargeTaskQueries / 16;
  __shared__ uint64_t barriers[2 * kMaxSlots];
  LargeRing<kDim> ring(a, barriers, kWarps);
  const int warp = warp_index();
  if (warp >= kWarps) {
    give_up_registers();
    if (warp == kWarps) ring.feed(a);
  } else {
    take_registers();
    for_each_assignment(a, [&](const Assignment& work) { attend_large(a, work, ring, warp); });
  }
}

}  // namespace
}  // namespace isotone::cuda
