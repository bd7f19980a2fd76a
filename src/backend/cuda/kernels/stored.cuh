// Reads single weights from blocks as GGUF stores them, exactly as tensor/decode.cpp does.
#pragma once

#include "backend/cuda/kernels/arguments.h"
#include "backend/cuda/kernels/primitives.cuh"

namespace isotone::cuda {
namespace {

// weight = (block_scale * scale) * (code - the layout's zero code) + block_minimum * minimum
struct Fields {
  float block_scale = 0;
  int code = 1;
  int scale = 1;
  float block_minimum = 0;
  int minimum = 1;
};

// Sixteen levels plus 128, four to a word.
constexpr uint32_t level_word(const int8_t* levels, int word) {
  uint32_t bytes = 0;
  for (int i = 0; i < 4; ++i) bytes |= static_cast<uint32_t>(levels[4 * word + i] + 128) << 8 * i;
  return bytes;
}

template <bool kMxfp4, int kWord>
constexpr uint32_t kLevelWord = level_word(kMxfp4 ? kMxfp4Levels : kIq4Levels, kWord);

// Turns the four codes in the low half of `codes` into four bytes of level plus 128.
template <bool kMxfp4>
__device__ inline uint32_t look_up_levels(uint32_t codes) {
  const uint32_t within = codes & 0x7777;
  return __byte_perm(__byte_perm(kLevelWord<kMxfp4, 0>, kLevelWord<kMxfp4, 1>, within),
                     __byte_perm(kLevelWord<kMxfp4, 2>, kLevelWord<kMxfp4, 3>, within),
                     0x3210 | (codes & 0x8888) >> 1);
}

__device__ inline float half_at(const uint8_t* at) {
  return __half2float(*reinterpret_cast<const __half*>(at));
}

__device__ inline int field(const uint8_t* bytes, unsigned i, unsigned bits, unsigned run) {
  const unsigned per_run = run * 8 / bits;
  return bytes[i / per_run * run + i % run] >> (i % per_run / run * bits) & ((1 << bits) - 1);
}

__device__ inline Fields with_scale_and_minimum(const uint8_t* block, int i, int code) {
  const uint8_t* packed = block + 4;
  const int group = i / 32;
  const int scale = group < 4 ? packed[group] & 63 : (packed[group + 4] & 15) | packed[group - 4] >> 6 << 4;
  const int minimum = group < 4 ? packed[group + 4] & 63 : packed[group + 4] >> 4 | packed[group] >> 6 << 4;
  return {half_at(block), code, scale, -half_at(block + 2), minimum};
}

__device__ inline int five_bits(const uint8_t* high, int i) {
  return field(high + 4, i, 4, 16) | field(high, i, 1, 1) << 4;
}

__device__ __noinline__ Fields read_block(DType type, const uint8_t* block, int i) {
  switch (type) {
    case DType::f32:
      return {*reinterpret_cast<const float*>(block)};
    case DType::f16:
      return {half_at(block)};
    case DType::bf16:
      return {__uint_as_float(uint32_t{*reinterpret_cast<const uint16_t*>(block)} << 16)};
    case DType::q8_0:
      return {half_at(block), block[2 + i] ^ 128};
    case DType::q4_0:
    case DType::iq4_nl:
      return {half_at(block), field(block + 2, i, 4, 16)};
    case DType::q4_1:
      return {half_at(block), field(block + 4, i, 4, 16), 1, half_at(block + 2)};
    case DType::q5_0:
      return {half_at(block), five_bits(block + 2, i)};
    case DType::q5_1:
      return {half_at(block), five_bits(block + 4, i), 1, half_at(block + 2)};
    case DType::q2_k:
      return {half_at(block + 80), field(block + 16, i, 2, 32), block[i / 16] & 15, -half_at(block + 82),
              block[i / 16] >> 4};
    case DType::q3_k:
      return {half_at(block + 108), field(block + 32, i, 2, 32) | field(block, i, 1, 32) << 2,
              (field(block + 96, i / 16, 4, 8) | field(block + 104, i / 16, 2, 4) << 4) - 32};
    case DType::q4_k:
      return with_scale_and_minimum(block, i, field(block + 16, i, 4, 32));
    case DType::q5_k:
      return with_scale_and_minimum(block, i, field(block + 48, i, 4, 32) | field(block + 16, i, 1, 32) << 4);
    case DType::q6_k:
      return {half_at(block + 208), field(block, i, 4, 64) | field(block + 128, i, 2, 32) << 4,
              static_cast<int8_t>(block[192 + i / 16])};
    case DType::iq4_xs:
      return {half_at(block), field(block + 8, i, 4, 16),
              (field(block + 4, i / 32, 4, 1) | field(block + 2, i / 32, 2, 1) << 4) - 32};
    case DType::mxfp4:
      return {__uint_as_float(block[0] < 2 ? 0x200000U << block[0] : (block[0] - 1U) << 23),
              field(block + 1, i, 4, 16)};
  }
  return {};
}

// A weight of zero beyond the matrix.
__device__ inline Fields read_fields(const StoredMatrix& matrix, int row, int column) {
  if (row >= matrix.rows || column >= matrix.columns) return {0, 0};
  const int shift = __ffs(matrix.block_values) - 1;
  const int64_t block = (int64_t{row} * matrix.columns + column) >> shift;
  return read_block(matrix.type, matrix.data + block * matrix.block_bytes,
                    column & (matrix.block_values - 1));
}

// `layout` is that of the matrix's type.
__device__ inline float read_weight(const StoredMatrix& matrix, const Layout& layout, int row, int column) {
  if (matrix.type == DType::f32)
    return reinterpret_cast<const float*>(matrix.data)[int64_t{row} * matrix.columns + column];
  const Fields fields = read_fields(matrix, row, column);
  int code = fields.code;
  if (layout.has_levels)
    code = (layout.is_mxfp4 ? look_up_levels<true>(code) : look_up_levels<false>(code)) & 255;
  const float weight = fields.block_scale * fields.scale * (code - layout.zero_code);
  return layout.has_minimum ? weight + fields.block_minimum * fields.minimum : weight;
}

}  // namespace
}  // namespace isotone::cuda
