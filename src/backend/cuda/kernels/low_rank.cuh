// Adapters, in f32: one kernel takes each row down to its adapters' ranks, and another takes it up again and
// adds it to a finished product. No sum's order depends on the tile that a row is in.
#pragma once

#include "backend/cuda/kernels/adapter_arguments.h"
#include "backend/cuda/kernels/outlet.cuh"

namespace isotone::cuda {
namespace {

__device__ inline float2* reduced_of(const AdapterArguments& a, int row, int part, int chunk) {
  return reinterpret_cast<float2*>(a.reduced) +
         ((int64_t{row} * a.part_count + part) * a.chunks + chunk) * a.segments * kChunkRanks;
}

// Elements [column, column + 4) of a row, with zeros beyond its width.
__device__ inline float4 quad_within(const float* row, int column, int width) {
  const float4 x = column < width ? *reinterpret_cast<const float4*>(row + column) : float4{};
  return {x.x, column + 1 < width ? x.y : 0, column + 2 < width ? x.z : 0, column + 3 < width ? x.w : 0};
}

__device__ inline float add_quad(float sum, const float4& x, const float4& y) {
  return fmaf(x.w, y.w, fmaf(x.z, y.z, fmaf(x.y, y.y, fmaf(x.x, y.x, sum))));
}

// Lanes 8i to 8i + 7 get the whole warp's total of sums[i].
__device__ inline float share_sums(const float (&sums)[4]) {
  const bool high = lane_index() & 16, odd = lane_index() & 8;
  const float first = (high ? sums[2] : sums[0]) + __shfl_xor_sync(kAllLanes, high ? sums[0] : sums[2], 16);
  const float second = (high ? sums[3] : sums[1]) + __shfl_xor_sync(kAllLanes, high ? sums[1] : sums[3], 16);
  return lane_sum<8>((odd ? second : first) + __shfl_xor_sync(kAllLanes, odd ? first : second, 8));
}

// A warp holds four ranks of one segment while a tile's rows pass. The grid is [tiles, segments, parts *
// chunks].
__global__ __launch_bounds__(kAdapterThreads) void adapter_down(const __grid_constant__ AdapterArguments a,
                                                                const int32_t* halted) {
  if (!begin_kernel(halted)) return;
  constexpr int kQuads = kDownColumns / 128;
  const AdapterTile tile = a.tiles[blockIdx.x];
  const int part = blockIdx.z / a.chunks, chunk = blockIdx.z % a.chunks;
  const int width = a.input.width;
  const int stride = (width + 3) / 4 * 4;
  const float* down = nullptr;
  for (int i = 0; i < tile.entries; ++i) {
    const StackEntry entry = a.entries[tile.first_entry + i];
    const PlacedLowRank& own = entry.weights[a.parts[part].weight];
    if (chunk >= entry.first_chunk && chunk < entry.first_chunk + own.chunks)
      down = own.down + int64_t{chunk - entry.first_chunk} * kChunkRanks * stride;
  }
  // The next kernel waits for this one alone, so this one waits even when it has no work.
  if (down == nullptr) return await_inputs();

  const int first_rank = threadIdx.x / 32 * 4;
  const int column = blockIdx.y * kDownColumns + 4 * lane_index();
  float4 weights[4][kQuads];
#pragma unroll
  for (int i = 0; i < kQuads; ++i) {
    const float4 scale =
        a.norm_scale ? quad_within(a.norm_scale, column + 128 * i, width) : float4{1, 1, 1, 1};
#pragma unroll
    for (int r = 0; r < 4; ++r) {
      const float4 w = quad_within(down + (first_rank + r) * stride, column + 128 * i, width);
      weights[r][i] = {w.x * scale.x, w.y * scale.y, w.z * scale.z, w.w * scale.w};
    }
  }
  await_inputs();
#pragma unroll 1
  for (int row = tile.first_row - a.first_row; row < tile.first_row - a.first_row + tile.rows; ++row) {
    float4 x[kQuads];
#pragma unroll
    for (int i = 0; i < kQuads; ++i)
      x[i] = quad_within(a.input.data + int64_t{row} * a.input.stride, column + 128 * i, width);
    float sums[4] = {};
    float squares = 0;
#pragma unroll
    for (int i = 0; i < kQuads; ++i) {
      squares = add_quad(squares, x[i], x[i]);
#pragma unroll
      for (int r = 0; r < 4; ++r) sums[r] = add_quad(sums[r], x[i], weights[r][i]);
    }
    const float2 result{share_sums(sums), lane_sum(squares)};
    if (lane_index() % 8 == 0)
      reduced_of(a, row, part, chunk)[blockIdx.y * kChunkRanks + first_rank + lane_index() / 8] = result;
  }
}

// Adds the segments of one rank, left to right, and finishes the norm.
__device__ inline float total_of(const AdapterArguments& a, const float2* segments) {
  constexpr int kTogether = 8;
  float2 total{};
#pragma unroll 2
  for (int first = 0; first < a.segments; first += kTogether) {
    float2 loaded[kTogether];
#pragma unroll
    for (int i = 0; i < kTogether; ++i)
      loaded[i] = first + i < a.segments ? __ldcg(segments + (first + i) * kChunkRanks) : float2{};
#pragma unroll
    for (const float2& more : loaded) total.x += more.x, total.y += more.y;
  }
  return a.norm_scale ? total.x * rsqrtf(total.y / a.input.width + a.epsilon) : total.x;
}

// One column of a tile's rows: the product, and then each adapter in turn. All kAdapterThreads of a part call
// this.
__device__ inline void correct_column(float (&sums)[kAdapterTileRows], const AdapterArguments& a,
                                      const AdapterTile& tile, int part_index, int column) {
  __shared__ __align__(16) float all_ranks[2][kAdapterTileRows * kChunkRanks];
  float* ranks = all_ranks[threadIdx.y];
  const AdaptedPart& part = a.parts[part_index];
  const int first_row = tile.first_row - a.first_row;
  const auto synchronise = [] {
    if (threadIdx.y == 0) asm volatile("bar.sync 1, %0;" ::"n"(kAdapterThreads) : "memory");
    if (threadIdx.y == 1) asm volatile("bar.sync 2, %0;" ::"n"(kAdapterThreads) : "memory");
  };
  bool started = false;
  const auto start = [&] {
    await_inputs();
    const float* from = part.sums.data + int64_t{first_row} * part.sums.stride + column * part.step;
#pragma unroll
    for (int row = 0; row < kAdapterTileRows; ++row)
      sums[row] = row < tile.rows ? __ldcg(from + int64_t{row} * part.sums.stride) : 0;
    started = true;
  };
#pragma unroll 1
  for (int i = 0; i < tile.entries; ++i) {
    const StackEntry entry = a.entries[tile.first_entry + i];
    const PlacedLowRank own = entry.weights[part.weight];
#pragma unroll 1
    for (int chunk = 0; chunk < own.chunks; ++chunk) {
      float up[kChunkRanks];
#pragma unroll
      for (int r = 0; r < kChunkRanks; ++r)
        up[r] = own.up[int64_t{chunk * kChunkRanks + r} * part.sums.width + column];
      if (!started) start();
      synchronise();
#pragma unroll 1
      for (int j = threadIdx.x; j < tile.rows * kChunkRanks; j += kAdapterThreads) {
        const float2* segments =
            reduced_of(a, first_row + j / kChunkRanks, part_index, entry.first_chunk + chunk);
        ranks[j] = total_of(a, segments + j % kChunkRanks) * (own.scale * entry.weight);
      }
      synchronise();
#pragma unroll
      for (int row = 0; row < kAdapterTileRows; ++row) {
        if (row >= tile.rows) continue;
        float sum = 0;
#pragma unroll
        for (int r = 0; r < kChunkRanks; r += 4) {
          sum = add_quad(sum, *reinterpret_cast<const float4*>(ranks + row * kChunkRanks + r),
                         {up[r], up[r + 1], up[r + 2], up[r + 3]});
        }
        sums[row] += sum;
      }
    }
  }
  if (!started) start();
}

// A thread a column. The grid is [tiles, columns / kAdapterThreads], over each part in turn; but a gate and
// its factor go side by side, in the two rows of a block.
__global__ __launch_bounds__(2 * kAdapterThreads) void adapter_up(const __grid_constant__ AdapterArguments a,
                                                                  const int32_t* halted) {
  if (!begin_kernel(halted)) return;
  const AdapterTile tile = a.tiles[blockIdx.x];
  const bool gated = a.gated.data != nullptr;
  if (!gated && tile.entries == 0) return await_inputs();
  int part = threadIdx.y;
  int first = blockIdx.y * kAdapterThreads;
  while (first >= a.parts[part].sums.width)
    first -= (a.parts[part++].sums.width + kAdapterThreads - 1) / kAdapterThreads * kAdapterThreads;
  const Activations& output = gated ? a.gated : a.parts[part].sums;
  const int column = first + threadIdx.x;
  float sums[kAdapterTileRows];
  correct_column(sums, a, tile, part, min(column, output.width - 1));
  if (gated) {
    __shared__ float factors[kAdapterTileRows][kAdapterThreads];
#pragma unroll
    for (int row = 0; row < kAdapterTileRows; ++row) {
      if (part == 1 && row < tile.rows) factors[row][threadIdx.x] = sums[row];
    }
    __syncthreads();
    if (part == 1) return;
#pragma unroll
    for (int row = 0; row < kAdapterTileRows; ++row) {
      if (row >= tile.rows) continue;
      const float gate =
          a.activation == Activation::silu ? silu(sums[row]) : activate(a.activation, sums[row]);
      sums[row] = gate * factors[row][threadIdx.x];
    }
  }
  float* to = output.data + int64_t{tile.first_row - a.first_row} * output.stride + column;
#pragma unroll
  for (int row = 0; row < kAdapterTileRows; ++row) {
    if (row < tile.rows && column < output.width) to[int64_t{row} * output.stride] = sums[row];
  }
}

}  // namespace
}  // namespace isotone::cuda
