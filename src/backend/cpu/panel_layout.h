// How weights lie in memory. Sixteen rows make a panel, stored block after block. Within a block
// each 16-bit or 32-bit field of the sixteen rows lies together, so a vector's lanes are output rows.
// It is a permutation of the file's bits, and the same for every instruction set.
#pragma once

#include "tensor/dtype.h"

namespace isotone::cpu {

constexpr int kPanelRows = 16;

struct ByteRange {
  int begin = 0;
  int end = 0;
};

// Where a panel's fields come from in one row's block: first the 16-bit ones, then the 32-bit ones,
// in the order that the kernels need them, then a lone byte.
struct PanelLayout {
  int block_values = 0;
  ByteRange halves;
  ByteRange words[5];
  // The first word holds a fifth bit for each value. Bit 4i + b moves to 8b + i, so that one shift
  // lines four of them up with the bytes of a word of codes.
  bool spreads_first_word = false;
  bool has_first_byte = false;
};

constexpr PanelLayout panel_layout(DType type) {
  switch (type) {
    case DType::f32:
      return {32, {}, {{0, 128}}};
    case DType::f16:
      return {32, {0, 64}, {}};
    case DType::bf16:
      return {32, {}, {{0, 64}}};
    case DType::q8_0:
    case DType::q4_0:
    case DType::iq4_nl:
    case DType::q5_0:
      return {32, {0, 2}, {{2, info(type).block_bytes}}, type == DType::q5_0};
    case DType::q4_1:
    case DType::q5_1:
      return {32, {0, 4}, {{4, info(type).block_bytes}}, type == DType::q5_1};
    case DType::mxfp4:
      return {32, {}, {{1, 17}}, false, true};
    case DType::q2_k:
      return {256, {80, 84}, {{0, 80}}};
    case DType::q3_k:
      return {256, {108, 110}, {{96, 108}, {0, 96}}};
    case DType::q6_k:
      return {256, {208, 210}, {{192, 208}, {128, 160}, {0, 64}, {160, 192}, {64, 128}}};
    case DType::q4_k:
    case DType::q5_k:
    case DType::iq4_xs:
      break;
  }
  return {256, {0, 4}, {{4, info(type).block_bytes}}};
}

// The bytes of one block of a panel.
constexpr int panel_block_bytes(DType type) {
  return kPanelRows * static_cast<int>(byte_size(type, panel_layout(type).block_values));
}

}  // namespace isotone::cpu
