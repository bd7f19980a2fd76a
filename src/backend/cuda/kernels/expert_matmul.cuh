// The experts' products in a larger step: matmul.cuh's rings and inner loops, over the tiles that
// group_pairs() has listed. A tile's rows beyond its expert's are multiplied too, but not stored.
#pragma once

#include "backend/cuda/kernels/expert_arithmetic.cuh"
#include "backend/cuda/kernels/matmul_segment.cuh"

namespace isotone::cuda {
namespace {

// Calls body(tile, band of its expert) for the block's share.
template <class Body>
__device__ inline void for_each_band(const ExpertMatmulArguments& a, Body body) {
  const int bands = a.matmul.product.bands;
  const int count = uniform(__ldcg(a.list.count)) * bands;
#pragma unroll 1
  for (int index = blockIdx.x; index < count; index += gridDim.x) {
    const ExpertTile* tile = a.list.tiles + index / bands;
    const ExpertTile found{__ldcg(&tile->expert), __ldcg(&tile->first_place), __ldcg(&tile->rows)};
    if (uniform(is_present(a.shifts, found.expert))) body(found, index % bands);
  }
}

template <int kRows>
__device__ inline void multiply_band(const ExpertMatmulArguments& a, MatmulRings<kRows>& rings, int warp,
                                     const ExpertTile& tile, int band) {
  const Product& product = a.matmul.product;
  const ProductPart& part = product.parts[0];
  const ExpertOutlet outlet(product, a.shifts, tile.expert,
                            band * kBandRows + warp * kPanelRows + lane_index() / 4 * 2);
  float row_scales[kRows / 32];
#pragma unroll
  for (int i = 0; i < kRows / 32; ++i)
    row_scales[i] = __ldcg(a.matmul.input.scales + tile.first_place + 32 * i + lane_index());
  float total[kRows / 2] = {};
  add_segments(total, a.matmul, rings, part.weights, warp, 0, product.padded_columns / kChunkColumns);

  const int own_row = lane_index() % 4 * 2;
  const int left = outlet.column < part.output.width ? tile.rows - own_row : 0;
  const int stride = part.output.stride;
  float* output = part.output.data + int64_t{tile.first_place + own_row} * stride + outlet.column;
  const auto store = [&](auto ending) {
#pragma unroll
    for (int i = 0; i < kRows / 4; ++i) {
      const int row = i / 2 * 8 + i % 2;
      const float scale = __shfl_sync(kAllLanes, row_scales[row / 32], row % 32 + own_row);
      const auto value = ending(outlet.finish(total[i / 2 * 4 + i % 2], total[i / 2 * 4 + i % 2 + 2], scale));
      if (row < left) *reinterpret_cast<std::remove_const_t<decltype(value)>*>(output + row * stride) = value;
    }
  };
  if (!product.gated) {
    store([](float2 pair) { return pair; });
  } else if (a.gate.is_clamped) {
    store([&](float2 pair) { return clamped_gate(a.gate.clamp, pair.x, pair.y); });
  } else if (a.gate.activation == Activation::silu) {
    store([](float2 pair) { return silu(pair.x) * pair.y; });
  } else {
    store([&](float2 pair) { return activate(a.gate.activation, pair.x) * pair.y; });
  }
}

template <int kRows>
__global__ __launch_bounds__(matmul_threads(kRows), kRows == 32 ? 2 : 1) void expert_matmul(
    const __grid_constant__ ExpertMatmulArguments a, const int32_t* halted) {
  if (!begin_kernel(halted)) return;
  MatmulRings<kRows> rings = MatmulRings<kRows>::make(a.matmul);
  const Product& product = a.matmul.product;
  const int chunks = product.padded_columns / kChunkColumns;
  const int warp = warp_index();
  await_inputs();
  if (warp >= kBandPanels) {
    if constexpr (kRows >= 128) give_up_registers();
    if (warp == kBandPanels) {
      for_each_band(a, [&](const ExpertTile& tile, int band) {
        rings.feed_band(a.matmul, own_weights(product, a.shifts, tile.expert), band, 0, chunks, false);
      });
    }
    if (warp == kBandPanels + 1)
      for_each_band(
          a, [&](const ExpertTile& tile, int) { rings.feed_rows(a.matmul, tile.first_place, 0, chunks); });
    finish_copies();
  } else {
    if constexpr (kRows >= 128) take_registers();
    for_each_band(a, [&](const ExpertTile& tile, int band) { multiply_band(a, rings, warp, tile, band); });
  }
}

}  // namespace
}  // namespace isotone::cuda
