// The arithmetic of k-quants in the AMX set. Moving sums out of AMX's registers for every 32 columns costs
// more than it saves, so here a block of 256 activations has one scale, and its dot product is one integer:
//   dot = sum over groups of the scale's steps * (codes - offset) . activations
//   low = sum over groups of the minimum's steps * sum of the activations
//   sum = fma(fma(low, -minimum's unit, round(dot * scale's unit)), activations' scale, sum)
// The integers are exact, so vectors and AMX give the same bits.
#pragma once

#include "backend/cpu/kernels/operand.h"

namespace isotone::cpu {
namespace {

constexpr int kBlockValues = 256;
constexpr int kBlockPieces = kBlockValues / kChunk;

// A block of activations as int8 within +-127.
struct alignas(kCacheLine) BlockInput {
  uint32_t words[kBlockValues / 4];
  int16_t half_sums[2 * kBlockPieces];  // of each 16 codes
  int16_t piece_sums[kBlockPieces];
  float scale;

  static constexpr int kValues = kBlockValues;
  static constexpr int kPerStretch = 1;

  ISOTONE_INLINE void set(const float* values) {
    const ByteScale found = byte_scale<kValues>(values);
    scale = found.step;
    for (int i = 0; i < kValues / kLanes; ++i) {
      const Words codes = found.codes(values + i * kLanes);
      store_bytes(words + i * kLanes / 4, codes);
      half_sums[i] = static_cast<int16_t>(sum_lanes(codes));
    }
    for (int i = 0; i < kBlockPieces; ++i)
      piece_sums[i] = static_cast<int16_t>(half_sums[2 * i] + half_sums[2 * i + 1]);
  }

  ISOTONE_INLINE void get(float* values) const { widen_bytes<kValues>(words, scale, values); }
};

// Writes whole rows.
inline void encode_blocks(const float* values, int /*first*/, int count, std::byte* operand, int row,
                          int rows) {
  for (int block = 0; block < count / kBlockValues; ++block)
    reinterpret_cast<BlockInput*>(operand)[input_index<BlockInput>(block, row, rows)].set(
        values + block * kBlockValues);
}

constexpr Encoding kBlockEncoding{.stretch_values = kBlockValues,
                                  .stretch_bytes = sizeof(BlockInput),
                                  .whole_rows = true,
                                  .encode = &encode_blocks,
                                  .decode = &decode_row<BlockInput>};

template <class PieceRule>
struct BlockRule;

template <int kGroupCount, bool kMinima, int kCodeOffset, int kMaxCode>
struct BlockRule<IntegerRule<kGroupCount, kMinima, kCodeOffset, kMaxCode>> {
  static constexpr int kGroups = kGroupCount;  // in a piece
  static constexpr int kOffset = kCodeOffset;
  static constexpr int kPairs = kBlockPieces * kGroups / 2;

  // What a block has beside its codes. Each lane of `pairs` holds the steps of two groups, as int16: the
  // minima's or, where there are none, the scales'.
  struct Terms {
    Floats scale_unit;
    Floats minimum_unit;
    Words pairs[kPairs];
  };

  // Piece `index` of a block. Unpacking it also fills in its share of `terms`.
  struct Piece {
    Terms& terms;
    int index;
    Words codes[8];
    Words steps[kGroups];

    ISOTONE_INLINE void set_steps(int group, Steps scale, Steps minimum = Steps{}) {
      steps[group] = scale.count;
      terms.scale_unit = scale.unit;
      terms.minimum_unit = -minimum.unit;
      const int at = index * kGroups + group;
      const Words paired = kMinima ? minimum.count : scale.count;
      terms.pairs[at / 2] = at % 2 == 0 ? paired & 0xFFFF : terms.pairs[at / 2] | paired << 16;
    }
  };

  // Over all groups, the paired steps times the sum of the activations.
  static ISOTONE_INLINE Words weighted_sums(const Terms& terms, const BlockInput& input) {
    const int16_t* sums = kGroups == 1 ? input.piece_sums : input.half_sums;
    const auto pair = [&](int i) { return as<__m512i>(splat(load<uint32_t>(sums + 2 * i))); };
    __m512i total = _mm512_madd_epi16(as<__m512i>(terms.pairs[0]), pair(0));
    ISOTONE_UNROLL
    for (int i = 1; i < kPairs; ++i) total = _mm512_dpwssd_epi32(total, as<__m512i>(terms.pairs[i]), pair(i));
    return as<Words>(total);
  }

  static ISOTONE_INLINE Floats add_block(Floats sum, Words dot, const Terms& terms, const BlockInput& input) {
    Floats value = to_floats(dot) * terms.scale_unit;
    if constexpr (kMinima) value = fma(to_floats(weighted_sums(terms, input)), terms.minimum_unit, value);
    return fma(value, splat(input.scale), sum);
  }
};

}  // namespace
}  // namespace isotone::cpu
