// The meaning of each format: one function gives value `i` of a block.
#include <bit>
#include <cstring>

#include "tensor/codec.h"
#include "tensor/half.h"

namespace isotone {
namespace {

using BlockBytes = const uint8_t*;

template <class T>
T read(BlockBytes at) {
  T value;
  std::memcpy(&value, at, sizeof(T));
  return value;
}

float half(BlockBytes at) { return f16_to_f32(read<uint16_t>(at)); }

// Field `i` of runs of `run` bytes, where a run holds its first `run` fields in the lowest `bits`
// bits of each byte, the next `run` fields in the bits above, and so on.
int field(BlockBytes bytes, int i, int bits, int run) {
  const int per_run = run * 8 / bits;
  return bytes[i / per_run * run + i % run] >> (i % per_run / run * bits) & ((1 << bits) - 1);
}

float scaled(float scale, int code) { return scale * static_cast<float>(code); }

// Q4_K and Q5_K: d, dmin, then eight 6-bit scales and minima in twelve bytes.
float with_scale_and_minimum(BlockBytes block, int i, int code) {
  const BlockBytes packed = block + 4;
  const int group = i / 32;
  const int scale = group < 4 ? packed[group] & 63 : (packed[group + 4] & 15) | packed[group - 4] >> 6 << 4;
  const int minimum = group < 4 ? packed[group + 4] & 63 : packed[group + 4] >> 4 | packed[group] >> 6 << 4;
  return scaled(scaled(half(block), scale), code) - scaled(half(block + 2), minimum);
}

int five_bits(BlockBytes high, int i) { return field(high + 4, i, 4, 16) | field(high, i, 1, 1) << 4; }

// 2^(exponent - 128), which is subnormal for the two lowest exponents.
float mxfp4_scale(uint32_t exponent) {
  return std::bit_cast<float>(exponent < 2 ? 0x200000U << exponent : (exponent - 1) << 23);
}

template <DType kType>
float value(BlockBytes block, int i) {
  switch (kType) {
    case DType::f32:
      return read<float>(block);
    case DType::f16:
      return half(block);
    case DType::bf16:
      return bf16_to_f32(read<uint16_t>(block));
    case DType::q8_0:
      return scaled(half(block), read<int8_t>(block + 2 + i));
    case DType::q4_0:
      return scaled(half(block), field(block + 2, i, 4, 16) - 8);
    case DType::q4_1:
      return scaled(half(block), field(block + 4, i, 4, 16)) + half(block + 2);
    case DType::q5_0:
      return scaled(half(block), five_bits(block + 2, i) - 16);
    case DType::q5_1:
      return scaled(half(block), five_bits(block + 4, i)) + half(block + 2);
    case DType::q2_k:
      return scaled(scaled(half(block + 80), block[i / 16] & 15), field(block + 16, i, 2, 32)) -
             scaled(half(block + 82), block[i / 16] >> 4);
    case DType::q3_k: {
      const int scale = field(block + 96, i / 16, 4, 8) | field(block + 104, i / 16, 2, 4) << 4;
      const int code = field(block + 32, i, 2, 32) | field(block, i, 1, 32) << 2;
      return scaled(scaled(half(block + 108), scale - 32), code - 4);
    }
    case DType::q4_k:
      return with_scale_and_minimum(block, i, field(block + 16, i, 4, 32));
    case DType::q5_k:
      return with_scale_and_minimum(block, i, field(block + 48, i, 4, 32) | field(block + 16, i, 1, 32) << 4);
    case DType::q6_k: {
      const int code = field(block, i, 4, 64) | field(block + 128, i, 2, 32) << 4;
      return scaled(scaled(half(block + 208), read<int8_t>(block + 192 + i / 16)), code - 32);
    }
    case DType::iq4_nl:
      return scaled(half(block), kIq4Levels[field(block + 2, i, 4, 16)]);
    case DType::iq4_xs: {
      const int scale = field(block + 4, i / 32, 4, 1) | field(block + 2, i / 32, 2, 1) << 4;
      return scaled(scaled(half(block), scale - 32), kIq4Levels[field(block + 8, i, 4, 16)]);
    }
    case DType::mxfp4:
      return scaled(mxfp4_scale(block[0]), kMxfp4Levels[field(block + 1, i, 4, 16)]);
  }
  return 0;
}

template <DType kType>
void decode_blocks(BlockBytes block, std::span<float> values) {
  constexpr DTypeInfo kInfo = info(kType);
  for (size_t first = 0; first < values.size(); first += kInfo.block_values, block += kInfo.block_bytes) {
    // A copy cannot overlap the output, so the compiler may convert its scales just once.
    uint8_t copy[kInfo.block_bytes];
    std::memcpy(copy, block, sizeof(copy));
    for (int i = 0; i < kInfo.block_values; ++i) values[first + i] = value<kType>(copy, i);
  }
}

template <size_t... kIndex>
constexpr auto make_decoders(std::index_sequence<kIndex...> /*types*/) {
  return std::array{&decode_blocks<kDTypes[kIndex].type>...};
}

}  // namespace

void decode(DType type, const std::byte* bytes, std::span<float> values) {
  static constexpr auto kDecoders = make_decoders(std::make_index_sequence<kDTypes.size()>());
  kDecoders[static_cast<size_t>(type)](reinterpret_cast<BlockBytes>(bytes), values);
}

}  // namespace isotone
