// How weights, narrowed activations, keys and values lie in GPU memory.
//
// A chunk is 16 rows by 64 columns of weights, ordered so that each lane of a warp loads exactly its
// part of four tensor-core operands: lane 4g + t holds rows 2g and 2g + 1 at columns 8u + 2t and
// 8u + 2t + 1, for u in [0, 8). A tile is a few chunks and the scales they share, a panel is the
// tiles of 16 rows, and a band is 8 panels whose tiles are interleaved.
#pragma once

#include <cstdint>

#include "tensor/dtype.h"

namespace isotone::cuda {

constexpr int kPanelRows = 16;
constexpr int kBandPanels = 8;
constexpr int kBandRows = kPanelRows * kBandPanels;
constexpr int kChunkColumns = 64;
// Rows are padded to a multiple of this, which is a whole number of tiles in every layout.
constexpr int kColumnMultiple = 256;

// A chunk holds a plane of each code's low bits, a plane of its high bits, then scales. A code is
// masked out of its word and read as a subnormal f16, so one multiply-add makes two weights. Each
// row is multiplied by a power of two that brings its scales to the top of the f16 range.
struct Layout {
  int low_bits = 16;  // 16 for weights that are plain f16
  int high_bits = 0;
  int group = 0;             // columns that share a scale
  int zero_code = 0;         // the code that stands for zero, where there is no minimum
  bool has_minimum = false;  // each group has a minimum beside its scale
  bool two_level = false;    // scales are bytes, times an f16 at the end of the tile
  bool has_levels = false;   // a code is an index into kIq4Levels
  int chunks = 1;            // in a tile
  bool is_mxfp4 = false;     // the levels are kMxfp4Levels instead

  constexpr int terms() const { return has_minimum ? 2 : 1; }
  constexpr int code_bytes() const { return (low_bits + high_bits) * kPanelRows * kChunkColumns / 8; }
  constexpr int scale_bytes() const {
    return group == 0 ? 0 : kPanelRows * (kChunkColumns / group) * terms() * (two_level ? 1 : 2);
  }
  constexpr int chunk_bytes() const { return code_bytes() + scale_bytes(); }
  constexpr int tile_bytes() const {
    return chunks * chunk_bytes() + (two_level ? kPanelRows * 2 * terms() : 0);
  }
  constexpr int tile_columns() const { return chunks * kChunkColumns; }
  // The f16 value of a code of one. Short codes of odd rows lie four bits up, which saves a shift.
  constexpr float unit(int row) const {
    if (group == 0) return 1;
    return row % 2 == 1 && low_bits <= 4 && !has_levels ? 0x1p-20F : 0x1p-24F;
  }
};

constexpr Layout layout_of(DType type) {
  switch (type) {
    case DType::q8_0:
      return {.low_bits = 8, .group = 32, .zero_code = 128, .chunks = 2};
    case DType::q4_0:
      return {.low_bits = 4, .group = 32, .zero_code = 8, .chunks = 4};
    case DType::q4_1:
      return {.low_bits = 4, .group = 32, .has_minimum = true, .chunks = 2};
    case DType::q5_0:
      return {.low_bits = 4, .high_bits = 1, .group = 32, .zero_code = 16, .chunks = 2};
    case DType::q5_1:
      return {.low_bits = 4, .high_bits = 1, .group = 32, .has_minimum = true, .chunks = 2};
    case DType::q2_k:
      return {.low_bits = 2, .group = 16, .has_minimum = true, .two_level = true, .chunks = 4};
    case DType::q3_k:
      return {.low_bits = 2, .high_bits = 1, .group = 16, .zero_code = 4, .two_level = true, .chunks = 4};
    case DType::q4_k:
      return {.low_bits = 4, .group = 32, .has_minimum = true, .two_level = true, .chunks = 4};
    case DType::q5_k:
      return {
          .low_bits = 4, .high_bits = 1, .group = 32, .has_minimum = true, .two_level = true, .chunks = 2};
    case DType::q6_k:
      return {.low_bits = 4, .high_bits = 2, .group = 16, .zero_code = 32, .two_level = true, .chunks = 2};
    case DType::iq4_nl:
      return {.low_bits = 4, .group = 32, .zero_code = 128, .has_levels = true, .chunks = 4};
    case DType::iq4_xs:
      return {
          .low_bits = 4, .group = 32, .zero_code = 128, .two_level = true, .has_levels = true, .chunks = 4};
    case DType::mxfp4:
      return {
          .low_bits = 4, .group = 32, .zero_code = 128, .has_levels = true, .chunks = 4, .is_mxfp4 = true};
    default:
      return {};
  }
}

// A two-level scale or minimum is a byte under an f16 exponent. With minima the bytes are unsigned, and
// count in 1/1024ths above 1, so one multiply-add gives the term. Otherwise they count from 1152 in ones.
constexpr float kByteUnit = 1.0F / 1024;

// What a scale is multiplied by to fill its byte.
constexpr int scale_boost(const Layout& layout) { return layout.low_bits == 2 ? 16 : 4; }

// Where a plane of `bits` bits a code keeps the even row's first code of column pair `u`, counted in
// bits of a lane's words. The second code lies 16 bits further, and the odd row's 4 bits further.
constexpr int plane_bit(int bits, int u) {
  return u / (8 / bits) * 32 + u % (8 / bits) / (4 / bits) * 8 + u % (4 / bits) * bits;
}

// The index of an element in a matrix of `rows` rows that tensor cores read from shared memory:
// strips of 64 columns, whose 8-element groups are permuted by row to spread them over the banks.
constexpr int64_t swizzled(int row, int column, int rows) {
  return (int64_t{column / kChunkColumns} * rows + row) * kChunkColumns +
         ((column % kChunkColumns) ^ (row % 8 * 8));
}

}  // namespace isotone::cuda
