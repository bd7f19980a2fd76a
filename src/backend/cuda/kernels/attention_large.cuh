// Flash attention for prompts. Eight warps hold 16 queries each, and run the segments in turn.
#pragma once

#include "backend/cuda/kernels/attention_task.cuh"

namespace isotone::cuda {
namespace {

template <int kDim>
__device__ inline void attend_large(const AttentionArguments& a, const Assignment& work, CacheRing<kDim>& ring, int warp) {
  const Queries<kDim> queries(a, work, 16 * warp, /*counts=*/true);
  FoldedSegments<kDim> result;
#pragma unroll 1
  for (int block = work.begin; block < work.end;) {
    SegmentSoftmax<kDim> softmax;
#pragma unroll 1
    do {
      float scores[32] = {};
      const uint32_t keys = ring.acquire();
      pin(scores);
      begin_products();
#pragma unroll
      for (int strip = 0; strip < kDim / 64; ++strip) multiply_tile<64>(scores, queries.narrowed[strip], keys + strip * kStripBytes);
      commit_products();
      await_products<0>();
      pin(scores);
      ring.release();

      Fragment weights;
      queries.score(scores, 0, a, work, block);
      queries.score(scores, 1, a, work, block);
      softmax.advance(scores, weights, 0);
      softmax.advance(scores, weights, 1);

      pin(softmax.sums);
      pin(weights);
      const uint32_t values = ring.acquire();
      begin_products();
#pragma unroll
      for (int strip = 0; strip < kDim / 64; ++strip) multiply_tile<64, true>(softmax.sums + 32 * strip, weights, values + strip * kStripBytes);
      commit_products();
      await_products<0>();
      pin(softmax.sums);
      ring.release();
    } while (++block < work.end && block % kSegmentBlocks != 0);
    result.add(softmax);
  }
#pragma unroll
  for (int r = 0; r < 2; ++r) {
    if (queries.exist[r]) result.store(queries.place(a, work, a.output, r), r, a.head_dim - lane_index() % 4 * 2);
  }
}

template <int kDim>
__global__ __launch_bounds__(kLargeAttentionThreads, 1) void attention_large(const __grid_constant__ AttentionArguments a, const int32_t* halted) {
  if (!begin_kernel(halted)) return;
  constexpr int kWarps = kLargeTaskQueries / 16;
  __shared__ uint64_t barriers[2 * kMaxSlots];
  CacheRing<kDim> ring(a, barriers, kWarps);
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
