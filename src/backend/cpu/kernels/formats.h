// Unpacking: for each weight format, its rule and one function from a panel's block to a piece.
// panel_layout.h gives the order of the fields, and tensor/decode.cpp their meaning.
#pragma once

#include "backend/cpu/kernels/rules.h"
#include "backend/cpu/panel_layout.h"

namespace isotone::cpu {
namespace {

// One block of kLanes rows of a panel.
template <DType kType>
struct Block {
  const std::byte* start;
  int first_row;

  ISOTONE_INLINE const std::byte* field16(int index) const {
    return start + 2 * (index * kPanelRows + first_row);
  }
  ISOTONE_INLINE Floats half(int index) const { return load_halves(field16(index)); }
  ISOTONE_INLINE Words word(int index) const {
    constexpr ByteRange kHalves = panel_layout(kType).halves;
    return load<Words>(start + (kHalves.end - kHalves.begin) * kPanelRows +
                       4 * (index * kPanelRows + first_row));
  }
};

// Shifts right (left, if negative), then masks.
ISOTONE_INLINE Words bits(Words word, int shift, uint32_t mask) {
  return (shift >= 0 ? word >> shift : word << -shift) & mask;
}

// The same within each of a word's four bytes.
ISOTONE_INLINE Words byte_bits(Words word, int shift, uint32_t mask) {
  return bits(word, shift, mask * 0x01010101U);
}

// Word `i` of eight, from 32 nibbles stored as four words of low halves and high halves.
template <DType kType>
ISOTONE_INLINE Words nibbles(Block<kType> block, int first_word, int i) {
  return byte_bits(block.word(first_word + i % 4), i / 4 * 4, 15);
}

using ByteRule = IntegerRule<1, false, kUnsignedBytes ? 128 : 0, 255>;

ISOTONE_INLINE Words byte_codes(Words signed_bytes) {
  return kUnsignedBytes ? signed_bytes ^ 0x80808080U : signed_bytes;
}

ISOTONE_INLINE Words iq4_codes(Words indices) { return byte_codes(look_up(&kIq4Levels[0], indices)); }

// Q4_K and Q5_K keep eight 6-bit scales and minima in their first three words.
template <DType kType, class Piece>
ISOTONE_INLINE void set_scale_and_minimum(Block<kType> block, int index, Piece& piece) {
  const int shift = index % 4 * 8;
  Words fields[2];
  ISOTONE_UNROLL
  for (int i = 0; i < 2; ++i) {
    fields[i] = index < 4 ? bits(block.word(i), shift, 63)
                          : bits(block.word(2), shift + 4 * i, 15) | bits(block.word(i), shift + 2, 48);
  }
  piece.set_steps(0, {block.half(0), fields[0]}, {block.half(1), fields[1]});
}

template <DType kType>
struct Format;

// Opens Format<DType::type>: the braces that follow fill `piece` from piece `index` of `block`.
#define ISOTONE_FORMAT(type, ...)                                                  \
  template <>                                                                      \
  struct Format<DType::type> {                                                     \
    static constexpr DType kType = DType::type;                                    \
    using Rule = __VA_ARGS__;                                                      \
    static ISOTONE_INLINE void unpack(Block<kType> block, int index, auto& piece); \
  };                                                                               \
  ISOTONE_INLINE void Format<DType::type>::unpack(Block<kType> block, [[maybe_unused]] int index, auto& piece)

ISOTONE_FORMAT(f32, FineFloatRule) {
  ISOTONE_UNROLL
  for (int i = 0; i < 8; ++i) piece.words[i] = block.word(8 * index + i);
}

ISOTONE_FORMAT(f16, FloatRule) {
  ISOTONE_UNROLL
  for (int i = 0; i < 8; ++i) piece.words[i] = as<Words>(block.half(8 * index + i));
}

ISOTONE_FORMAT(bf16, FloatRule) {
  ISOTONE_UNROLL
  for (int i = 0; i < 8; ++i)
    piece.words[i] = bits(block.word(4 * index + i / 2), i % 2 == 0 ? -16 : 0, 0xFFFF0000U);
}

ISOTONE_FORMAT(q8_0, ByteRule) {
  ISOTONE_UNROLL
  for (int i = 0; i < 8; ++i) piece.codes[i] = byte_codes(block.word(i));
  piece.set_group(0, block.half(0));
}

ISOTONE_FORMAT(q4_0, IntegerRule<1, false, 8, 15>) {
  ISOTONE_UNROLL
  for (int i = 0; i < 8; ++i) piece.codes[i] = nibbles(block, 0, i);
  piece.set_group(0, block.half(0));
}

ISOTONE_FORMAT(q4_1, IntegerRule<1, true, 0, 15>) {
  ISOTONE_UNROLL
  for (int i = 0; i < 8; ++i) piece.codes[i] = nibbles(block, 0, i);
  piece.set_group(0, block.half(0), block.half(1));
}

ISOTONE_FORMAT(q5_0, IntegerRule<1, false, 16, 31>) {
  ISOTONE_UNROLL
  for (int i = 0; i < 8; ++i) piece.codes[i] = nibbles(block, 1, i) | byte_bits(block.word(0), i - 4, 16);
  piece.set_group(0, block.half(0));
}

ISOTONE_FORMAT(q5_1, IntegerRule<1, true, 0, 31>) {
  ISOTONE_UNROLL
  for (int i = 0; i < 8; ++i) piece.codes[i] = nibbles(block, 1, i) | byte_bits(block.word(0), i - 4, 16);
  piece.set_group(0, block.half(0), block.half(1));
}

ISOTONE_FORMAT(q2_k, IntegerRule<2, true, 0, 3>) {
  ISOTONE_UNROLL
  for (int i = 0; i < 8; ++i) piece.codes[i] = byte_bits(block.word(4 + index / 4 * 8 + i), index % 4 * 2, 3);
  ISOTONE_UNROLL
  for (int group = 0; group < 2; ++group) {
    const Words fields = block.word(index / 2) >> (index % 2 * 16 + group * 8);
    piece.set_steps(group, {block.half(0), fields & 15}, {block.half(1), bits(fields, 4, 15)});
  }
}

ISOTONE_FORMAT(q3_k, IntegerRule<2, false, 4, 7>) {
  ISOTONE_UNROLL
  for (int i = 0; i < 8; ++i) {
    piece.codes[i] = byte_bits(block.word(11 + index / 4 * 8 + i), index % 4 * 2, 3) |
                     byte_bits(block.word(3 + i), index - 2, 4);
  }
  ISOTONE_UNROLL
  for (int group = 0; group < 2; ++group) {
    const int j = 2 * index + group;
    const Words scale = bits(block.word(j / 4 % 2), j % 4 * 8 + j / 8 * 4, 15) |
                        bits(block.word(2), j % 4 * 8 + j / 4 * 2 - 4, 48);
    piece.set_steps(group, {block.half(0), scale - 32});
  }
}

ISOTONE_FORMAT(q4_k, IntegerRule<1, true, 0, 15>) {
  ISOTONE_UNROLL
  for (int i = 0; i < 8; ++i)
    piece.codes[i] = byte_bits(block.word(3 + index / 2 * 8 + i), index % 2 * 4, 15);
  set_scale_and_minimum(block, index, piece);
}

ISOTONE_FORMAT(q5_k, IntegerRule<1, true, 0, 31>) {
  ISOTONE_UNROLL
  for (int i = 0; i < 8; ++i) {
    piece.codes[i] = byte_bits(block.word(11 + index / 2 * 8 + i), index % 2 * 4, 15) |
                     byte_bits(block.word(3 + i), index - 4, 16);
  }
  set_scale_and_minimum(block, index, piece);
}

ISOTONE_FORMAT(q6_k, IntegerRule<2, false, 32, 63>) {
  const int high = 4 + index / 4 * 24;
  const int low = high + 8 + index % 2 * 8;
  ISOTONE_UNROLL
  for (int i = 0; i < 8; ++i) {
    piece.codes[i] = byte_bits(block.word(low + i), index % 4 / 2 * 4, 15) |
                     byte_bits(block.word(high + i), index % 4 * 2 - 4, 48);
  }
  ISOTONE_UNROLL
  for (int group = 0; group < 2; ++group) {
    const Ints scale = as<Ints>(block.word(index / 2) << (24 - index % 2 * 16 - group * 8)) >> 24;
    piece.set_steps(group, {block.half(0), as<Words>(scale)});
  }
}

ISOTONE_FORMAT(iq4_nl, ByteRule) {
  ISOTONE_UNROLL
  for (int i = 0; i < 8; ++i) piece.codes[i] = iq4_codes(nibbles(block, 0, i));
  piece.set_group(0, block.half(0));
}

ISOTONE_FORMAT(iq4_xs, ByteRule) {
  ISOTONE_UNROLL
  for (int i = 0; i < 8; ++i) piece.codes[i] = iq4_codes(nibbles(block, 1 + 4 * index, i));
  const Words scale =
      bits(block.word(0), 4 * index, 15) | bits(load_shorts(block.field16(1)), 2 * index - 4, 48);
  piece.set_steps(0, {block.half(0), scale - 32});
}

ISOTONE_FORMAT(mxfp4, IntegerRule<1, false, 12, 31>) {
  static constexpr int8_t kLevelsPlus12[16] = {12, 13, 14, 15, 16, 18, 20, 24, 12, 11, 10, 9, 8, 6, 4, 0};
  ISOTONE_UNROLL
  for (int i = 0; i < 8; ++i) piece.codes[i] = look_up(kLevelsPlus12, nibbles(block, 0, i));
  // The levels are doubled, so the scale is 2^(exponent - 128). The two smallest are subnormal.
  const Words exponent = load_bytes(block.start + 4 * 4 * kPanelRows + block.first_row);
  piece.set_group(0, as<Floats>(exponent < 2 ? (exponent + 1) << 21 : (exponent - 1) << 23));
}

#undef ISOTONE_FORMAT

// Gives choose(Format<type>()).
template <size_t kIndex = 0, class Choose>
ProductKernel with_format(DType type, Choose choose) {
  constexpr auto kType = static_cast<DType>(kIndex);
  if constexpr (kIndex + 1 < kDTypes.size()) {
    if (type != kType) return with_format<kIndex + 1>(type, choose);
  }
  return choose(Format<kType>());
}

// A quantised format against f32 activations.
template <class Quantised>
struct Widened {
  static constexpr DType kType = Quantised::kType;
  using Rule = FloatRule;

  // Out of line, so that the loops over pieces stay small.
  static __attribute__((noinline)) void unpack(Block<kType> block, int index, Rule::Piece& piece) {
    typename Quantised::Rule::Piece codes;
    Quantised::unpack(block, index / 4, codes);
    for (int i = 0; i < 8; ++i) piece.words[i] = as<Words>(Quantised::Rule::widen(codes, index % 4 * 8 + i));
  }
};

}  // namespace
}  // namespace isotone::cpu
