// The matrix product of a step with very few rows, which is bound by memory. One block runs on each
// multiprocessor and narrows the input for itself; each warp streams one segment of one panel. A block
// takes half of a multiprocessor, so that the next product can load weights while this one runs.
#pragma once

#include "backend/cuda/kernels/outlet.cuh"
#include "backend/cuda/kernels/rows_together.cuh"
#include "backend/cuda/kernels/tile_stream.cuh"

namespace isotone::cuda {
namespace {

// One row has a kernel of its own, which holds fewer values in registers.
template <bool kSeveralRows>
__global__ __launch_bounds__(kRowThreads, 2) void matvec(const __grid_constant__ MatvecArguments a,
                                                         const int32_t* halted) {
  if (!begin_kernel(halted)) return;
  __shared__ uint64_t barriers[kMatvecWarps][kMatvecSlots];
  __shared__ float4 segment_sums[kMatvecWarps][8][kMatvecRows / 2];
  const Product& product = a.product;
  const int warp = warp_index();
  const int lane = lane_index();
  uint8_t* rings = aligned_shared_memory();
  auto* narrowed = reinterpret_cast<uint16_t*>(rings + kMatvecWarps * a.ring_bytes);
  const int stride = product.padded_columns + kMatvecRowPadding;

  const int round_panels = kMatvecWarps / product.segments;
  const int segment = warp % product.segments;
  const int own = warp / product.segments;  // which of a round's panels
  const int begin = blockIdx.x * product.panels / gridDim.x;
  const int end = (blockIdx.x + 1) * product.panels / gridDim.x;
  const auto works = [&](int first) { return own < round_panels && first + own < end; };

  TileStream stream(rings + warp * a.ring_bytes, shared_address(barriers[warp]));
  const auto open = [&](int panel) {
    const PackedMatrix& weights = find_part<1>(product, panel).weights;
    stream.open(product, weights, panel, segment);
  };
  if (works(begin)) {
    open(begin + own);
    int panel = begin + own;
    const ProductPart& part = find_part<1>(product, panel);
    prefetch_line(part.weights.row_scales + panel * kPanelRows);
  }
  float2 row_scales{1, 1};  // of the two rows whose sums the lane gets
  const bool done = kSeveralRows && narrow_together(a.source, product.rows, narrowed, stride);
#pragma unroll 1
  for (int row = 0; row < product.rows && !done; ++row) {
    const float scale = narrow_row(a.source, row, {narrowed + row * stride, kChunkColumns, 0});
    if (row / 2 == lane % 4) (row % 2 == 0 ? row_scales.x : row_scales.y) = scale;
    if (scale != 1 && threadIdx.x == 0 && blockIdx.x == 0)
      atomicAdd(&a.source.guard.status->rescaled_rows, 1);
  }

  const uint32_t input = shared_address(narrowed + min(lane % 8, product.rows - 1) * stride +
                                        segment * product.segment_columns + lane / 8 * 8);
  const int row = lane % 4 * 2;
#pragma unroll 1
  for (int first = begin; first < end; first += round_panels) {
    int panel = min(first + own, end - 1);
    const ProductPart& part = find_part<1>(product, panel);
    const Outlet outlet(product, part, panel);
    const bool finishes = works(first) && segment == 0 && row < product.rows && outlet.inside;
    const bool has_second = row + 1 < product.rows;
    float2 residuals[2] = {};
    if (finishes && part.residual != nullptr) {
      residuals[0] = load_pair(part.residual + outlet.offset(part, row), true);
      residuals[1] = load_pair(part.residual + outlet.offset(part, row + 1), has_second);
    }
    float sums[4] = {};
    if (works(first))
      with_packed_type(part.weights.type,
                       [&](auto tag) { stream.multiply<decltype(tag)::value>(sums, input); });
    if (works(first + round_panels)) open(first + round_panels + own);
    if (product.segments > 1) {
      if (first != begin) __syncthreads();
      if (row < kMatvecRows) segment_sums[warp][lane / 4][row / 2] = {sums[0], sums[1], sums[2], sums[3]};
      __syncthreads();
      if (!finishes) continue;
#pragma unroll 4
      for (int i = 1; i < product.segments; ++i) {
        const float4 more = segment_sums[warp + i][lane / 4][row / 2];
        sums[0] += more.x, sums[1] += more.y, sums[2] += more.z, sums[3] += more.w;
      }
    }
    if (!finishes) continue;
    float* output = part.output.data + outlet.offset(part, row);
    with_ending(product, [&](auto tag) {
      constexpr Ending kEnding = decltype(tag)::value;
      outlet.store<kEnding>(output, true, sums[0], sums[2], row_scales.x, residuals[0], product.activation);
      if (has_second)
        outlet.store<kEnding>(output + part.output.stride, true, sums[1], sums[3], row_scales.y, residuals[1],
                              product.activation);
    });
  }
}

}  // namespace
}  // namespace isotone::cuda
