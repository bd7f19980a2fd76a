// The matrix product of a larger step. Resident blocks work through tiles of one band of weights by
// kRows rows. Two warps feed rings of weights and of narrowed rows; eight warps each unpack one panel
// into registers and multiply it.
#pragma once

#include "backend/cuda/kernels/matmul_segment.cuh"
#include "backend/cuda/kernels/outlet.cuh"

namespace isotone::cuda {
namespace {

// One band by kRows rows, over all columns or one segment.
template <int kRows>
struct MatmulTask {
  int tile, band, first_row, first_chunk, end_chunk;
  const ProductPart* part;

  __device__ static int row_tiles(const MatmulArguments& a) { return (a.product.rows + kRows - 1) / kRows; }
  __device__ static int pieces(const MatmulArguments& a) { return a.partial_sums ? a.product.segments : 1; }
  __device__ static int count(const MatmulArguments& a) { return row_tiles(a) * a.product.bands * pieces(a); }

  __device__ MatmulTask(const MatmulArguments& a, int index) {
    // Tasks sweep every band with one group of rows, which stays in the L2 cache meanwhile.
    constexpr int kGroupTiles = 1024 / kRows;
    tile = index / pieces(a);
    const int group = tile / (kGroupTiles * a.product.bands);
    const int within = tile % (kGroupTiles * a.product.bands);
    const int group_tiles = min(kGroupTiles, row_tiles(a) - group * kGroupTiles);
    first_row = (group * kGroupTiles + within % group_tiles) * kRows;
    band = within / group_tiles;
    part = &find_part<kBandPanels>(a.product, band);
    const int columns = a.partial_sums ? a.product.segment_columns : a.product.padded_columns;
    first_chunk = index % pieces(a) * columns / kChunkColumns;
    end_chunk = min(first_chunk + columns / kChunkColumns, a.product.padded_columns / kChunkColumns);
  }
};

template <int kRows>
__device__ inline void feed_weights(const MatmulArguments& a, MatmulRings<kRows>& rings) {
  for (int index = blockIdx.x; index < MatmulTask<kRows>::count(a); index += gridDim.x) {
    const MatmulTask<kRows> task(a, index);
    rings.feed_band(a, task.part->weights, task.band, task.first_chunk, task.end_chunk,
                    a.product.rows <= kRows);
  }
}

template <int kRows>
__device__ inline void feed_inputs(const MatmulArguments& a, MatmulRings<kRows>& rings) {
  await_inputs();
  for (int index = blockIdx.x; index < MatmulTask<kRows>::count(a); index += gridDim.x) {
    const MatmulTask<kRows> task(a, index);
    rings.feed_rows(a, task.first_row, task.first_chunk, task.end_chunk);
  }
}

// Publishes one segment's sums. The warp that comes last gets the total of all, and true.
template <int kCount>
__device__ inline bool gather_segments(float (&sums)[kCount], const MatmulArguments& a, int panel_index,
                                       int segment) {
  constexpr int kTogether = 4;
  const int segments = a.product.segments;
  float4* all =
      reinterpret_cast<float4*>(a.partial_sums) + int64_t{panel_index} * segments * kCount * 8 + lane_index();
#pragma unroll
  for (int i = 0; i < kCount; i += 4)
    __stcg(all + (segment * kCount + i) * 8, {sums[i], sums[i + 1], sums[i + 2], sums[i + 3]});
  __syncwarp();
  uint32_t earlier = 0;
  if (lane_index() == 0)
    asm volatile("atom.acq_rel.gpu.global.inc.u32 %0, [%1], %2;"
                 : "=r"(earlier)
                 : "l"(a.arrivals + panel_index), "r"(segments - 1)
                 : "memory");
  __syncwarp();
  if (uniform(earlier) != segments - 1) return false;
#pragma unroll
  for (float& sum : sums) sum = 0;
#pragma unroll 1
  for (int first = 0; first < segments; first += kTogether) {
    float4 loaded[kTogether][kCount / 4];
#pragma unroll
    for (int j = 0; j < kTogether; ++j) {
#pragma unroll
      for (int i = 0; i < kCount / 4; ++i)
        loaded[j][i] = __ldcg(all + (min(first + j, segments - 1) * kCount + 4 * i) * 8);
    }
    // Keeps all of the loads ahead of the first sum.
    __syncwarp();
#pragma unroll
    for (int j = 0; j < kTogether; ++j) {
#pragma unroll
      for (int i = 0; i < kCount / 4; ++i) {
        const float4 more = first + j < segments ? loaded[j][i] : float4{};
        sums[4 * i] += more.x, sums[4 * i + 1] += more.y, sums[4 * i + 2] += more.z,
            sums[4 * i + 3] += more.w;
      }
    }
  }
  return true;
}

// Lane i holds the scales of rows i, i + 32 and so on.
template <Ending kEnding, int kRows>
__device__ inline void store_tile(const float (&sums)[kRows / 2], const float (&row_scales)[kRows / 32],
                                  const Product& product, const ProductPart& part, const Outlet& outlet,
                                  int first_row) {
  constexpr int kBatch = kRows == 256 ? 64 : kRows;  // rows whose residuals are in flight together
  const int own_row = lane_index() % 4 * 2;
  const int left = outlet.inside ? product.rows - first_row - own_row : 0;
  const int stride = part.output.stride;
  const Activation activation = product.activation;
  float* output = part.output.data + outlet.offset(part, first_row + own_row);
#pragma unroll
  for (int first = 0; first < kRows; first += kBatch) {
    float2 residuals[kBatch / 4] = {};
    if (kEnding == Ending::sum && part.residual != nullptr) {
      const float* residual = part.residual + outlet.offset(part, first_row + own_row);
#pragma unroll
      for (int i = 0; i < kBatch / 4; ++i) {
        const int row = first + i / 2 * 8 + i % 2;
        residuals[i] = load_pair(residual + row * stride, row < left);
      }
    }
#pragma unroll
    for (int i = 0; i < kBatch / 4; ++i) {
      const int row = first + i / 2 * 8 + i % 2;
      const float scale = __shfl_sync(kAllLanes, row_scales[row / 32], row % 32 + own_row);
      const float* pair = sums + row / 8 * 4 + i % 2;
      outlet.store<kEnding>(output + row * stride, row < left, pair[0], pair[2], scale, residuals[i],
                            activation);
    }
  }
}

template <int kRows>
__device__ inline void multiply_tasks(const MatmulArguments& a, MatmulRings<kRows>& rings, int warp) {
  await_inputs();
  const int segment_chunks = a.product.segment_columns / kChunkColumns;
  for (int index = blockIdx.x; index < MatmulTask<kRows>::count(a); index += gridDim.x) {
    const MatmulTask<kRows> task(a, index);
    const Outlet outlet(a.product, *task.part, task.band * kBandPanels + warp);
    float row_scales[kRows / 32];
#pragma unroll
    for (int i = 0; i < kRows / 32; ++i) {
      const int row = task.first_row + 32 * i + lane_index();
      row_scales[i] = a.input.scales[row];
      if (task.part->residual != nullptr && row < a.product.rows && outlet.inside)
        prefetch_line(task.part->residual + outlet.offset(*task.part, row));
    }
    float total[kRows / 2] = {};
    if constexpr (kRows == 256) {
      // No registers are left for a second sum, so this size takes only products of one segment.
      multiply_segment(total, a, rings, task.part->weights, warp, task.end_chunk);
    } else {
      add_segments(total, a, rings, task.part->weights, warp, task.first_chunk, task.end_chunk);
    }
    if constexpr (kRows == 32) {
      if (a.partial_sums &&
          !gather_segments(total, a, task.tile * kBandPanels + warp, task.first_chunk / segment_chunks))
        continue;
    }
    with_ending(a.product, [&](auto tag) {
      store_tile<decltype(tag)::value, kRows>(total, row_scales, a.product, *task.part, outlet,
                                              task.first_row);
    });
  }
}

template <int kRows>
__global__ __launch_bounds__(matmul_threads(kRows),
                             kRows == 32 ? 2 : 1) void matmul(const __grid_constant__ MatmulArguments a,
                                                              const int32_t* halted) {
  if (!begin_kernel(halted)) return;
  MatmulRings<kRows> rings = MatmulRings<kRows>::make(a);
  const int warp = warp_index();
  if (warp >= kBandPanels) {
    if constexpr (kRows >= 128) give_up_registers();
    if (warp == kBandPanels) feed_weights(a, rings);
    if (warp == kBandPanels + 1) feed_inputs(a, rings);
    finish_copies();
  } else {
    if constexpr (kRows >= 128) take_registers();
    multiply_tasks(a, rings, warp);
  }
}

}  // namespace
}  // namespace isotone::cuda
