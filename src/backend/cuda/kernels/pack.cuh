// Rearranges stored rows into the layout that tensor cores read. Runs once, at load.
#pragma once

#include "backend/cuda/kernels/unpack.cuh"

namespace isotone::cuda {
namespace {

// A group's scale (term 0) or minimum (term 1) as the layout stores it, before the row's power of two.
struct Term {
  float half;
  int byte = 0;
  float largest;  // of the f16 values on the way from the stored ones to the term
};

__device__ inline Term stored_term(const Layout& layout, const Fields& fields, int row, int term) {
  const float value = term == 0 ? fields.block_scale / layout.unit(row) : fields.block_minimum;
  if (!layout.two_level) return {value, 0, fabsf(value)};
  if (!layout.has_minimum) return {value, fields.scale + 128, fabsf(value) * max(abs(fields.scale), 1)};
  const int boost = term == 0 ? scale_boost(layout) : 1;
  const float half = value / (kByteUnit * boost);
  return {half, (term == 0 ? fields.scale : fields.minimum) * boost, fabsf(half)};
}

// Finds the power of two that brings a row's largest stored f16 into [2^14, 2^15). A warp a row.
__global__ void scale_rows(const __grid_constant__ PackArguments a, const int32_t* /*halted*/) {
  const Layout layout = layout_of(a.source.type);
  const int row = blockIdx.x;
  const int step = max(layout.group, 1);
  float largest = 0;
  for (int column = lane_index() * step; column < a.source.columns; column += 32 * step) {
    const Fields fields = read_fields(a.source, row, column);
    const float magnitude =
        fmaxf(stored_term(layout, fields, row, 0).largest, stored_term(layout, fields, row, 1).largest);
    if (isfinite(magnitude)) largest = fmaxf(largest, magnitude);
  }
  largest = lane_max(largest);
  if (lane_index() == 0)
    a.packed.row_scales[a.first_row + row] = largest > 0 ? ldexpf(1, max(ilogbf(largest) - 14, -100)) : 1;
}

// Where the lane keeps a code, in bits of its words of a plane.
__device__ inline int code_bit(const Layout& layout, int bits, int u, int odd_row, int second) {
  if (bits == 16) return (2 * u + odd_row) * 32 + 16 * second;
  if (bits == 8) return 32 * u + 8 * odd_row + 16 * second;
  if (layout.has_levels) return 16 * u + 4 * odd_row + 8 * second;
  return plane_bit(bits, u) + 4 * odd_row + 16 * second;
}

__device__ inline void write_plane(uint8_t* plane, const uint32_t* words, int count) {
  for (int word = 0; word < count; ++word) {
    reinterpret_cast<uint32_t*>(plane)[word / 4 * 128 + lane_index() * min(count, 4) + word % 4] =
        words[word];
  }
}

// Writes the scales of the lane's row in one chunk.
__device__ inline void pack_scales(const PackArguments& a, const Layout& layout, int row, int first_column,
                                   uint8_t* chunk, uint8_t* tile) {
  const float factor = 1 / a.packed.row_scales[a.first_row + row];
  const int groups = kChunkColumns / layout.group;
  const int pair = row % kPanelRows / 2;
  uint8_t* scales = chunk + layout.code_bytes();
  for (int group = 0; group < groups; ++group) {
    const Fields fields = read_fields(a.source, row, first_column + group * layout.group);
    for (int term = 0; term < layout.terms(); ++term) {
      const int index = ((pair * groups + group) * layout.terms() + term) * 2 + row % 2;
      const Term stored = stored_term(layout, fields, row, term);
      const __half value = __float2half_rn(factor * stored.half);
      if (layout.two_level) {
        scales[index] = stored.byte;
        if (group > 0 || chunk != tile) continue;
        auto* shared = reinterpret_cast<__half*>(tile + layout.chunks * layout.chunk_bytes());
        shared[(pair * layout.terms() + term) * 2 + row % 2] = value;
      } else {
        reinterpret_cast<__half*>(scales)[index] = value;
      }
    }
  }
}

// A warp a chunk; the grid is [panels, chunks in a row].
__global__ void pack(const __grid_constant__ PackArguments a, const int32_t* /*halted*/) {
  const Layout layout = layout_of(a.source.type);
  const int first_row = blockIdx.x * kPanelRows + lane_index() / 4 * 2;
  const int first_column = blockIdx.y * kChunkColumns;
  uint32_t low[16] = {};
  uint32_t high[2] = {};
#pragma unroll 1
  for (int i = 0; i < 32; ++i) {
    const int u = i / 4, odd_row = i / 2 % 2, second = i % 2;
    const Fields fields =
        read_fields(a.source, first_row + odd_row, first_column + 8 * u + lane_index() % 4 * 2 + second);
    uint32_t code = fields.code;
    if (layout.group == 0) {
      code = __half_as_ushort(
          __float2half_rn(fields.block_scale / a.packed.row_scales[a.first_row + first_row + odd_row]));
    }
    const int bit = code_bit(layout, layout.low_bits, u, odd_row, second);
    low[bit / 32] |= (code & ((1 << layout.low_bits) - 1)) << bit % 32;
    if (layout.high_bits == 0) continue;
    const int high_bit = code_bit(layout, layout.high_bits, u, odd_row, second);
    high[high_bit / 32] |= code >> layout.low_bits << high_bit % 32;
  }
  uint8_t* tile = tile_address(a.packed, a.first_row / kPanelRows + blockIdx.x, blockIdx.y / layout.chunks);
  uint8_t* chunk = tile + blockIdx.y % layout.chunks * layout.chunk_bytes();
  write_plane(chunk, low, layout.low_bits);
  write_plane(chunk + 128 * layout.low_bits, high, layout.high_bits);
  if (layout.group > 0 && lane_index() % 4 < 2)
    pack_scales(a, layout, first_row + lane_index() % 4, first_column, chunk, tile);
}

}  // namespace
}  // namespace isotone::cuda
