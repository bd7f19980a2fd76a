// Each format's scheme, and the layout of its block: the reverse of decode.cpp.
#include <algorithm>
#include <cstring>

#include "tensor/codec.h"
#include "tensor/half.h"
#include "tensor/mxfp4.h"
#include "tensor/quantise.h"

namespace isotone {
namespace {

Scheme scheme_of(DType type) {
  constexpr Range kIq4Range{kIq4Levels[0], kIq4Levels[15]};
  switch (type) {
    case DType::q4_0:
      return {.levels = {-8, 7}, .trials = {6, -0.75F, 0.3F}};
    case DType::q4_1:
      return {.levels = {0, 15}, .trials = {6, -0.5F, 0.3F}};
    case DType::q5_0:
      return {.levels = {-16, 15}, .trials = {6, -1.0F, 0.33F}};
    case DType::q5_1:
      return {.levels = {0, 31}, .trials = {6, -1.0F, 0.35F}};
    case DType::q2_k:
      return {.group = 16, .levels = {0, 3}, .multiples = {0, 15}, .trials = {9, -0.25F, 0.2F}};
    case DType::q3_k:
      return {.group = 16, .levels = {-4, 3}, .multiples = {-32, 31}, .trials = {8, -1.0F, 0.25F}};
    case DType::q4_k:
      return {.levels = {0, 15}, .multiples = {0, 63}, .trials = {9, -0.75F, 0.25F}};
    case DType::q5_k:
      return {.levels = {0, 31}, .multiples = {0, 63}, .trials = {9, -1.25F, 0.28F}};
    case DType::q6_k:
      return {.group = 16, .levels = {-32, 31}, .multiples = {-128, 127}, .trials = {10, -4.0F, 0.47F}};
    case DType::iq4_nl:
      return {.levels = kIq4Range, .iq4 = true, .trials = {8, -18.0F, 4.5F}};
    case DType::iq4_xs:
      return {.levels = kIq4Range, .iq4 = true, .multiples = {-32, 31}, .trials = {8, -18.0F, 4.5F}};
    default:
      // Eight bits are fine enough without a search.
      return {.levels = {-127, 127}};
  }
}

// Appends the fields of a block.
class Writer {
 public:
  explicit Writer(std::byte* bytes) : at_(bytes) {}

  void half(uint16_t bits) { append(&bits, sizeof(bits)); }

  // `kBits` bits of each of `kCount` codes, from bit `shift` up. A run of `kRun` bytes holds its
  // first `kRun` fields in the lowest bits of each byte, the next in the bits above, and so on.
  template <int kCount, int kBits, int kRun>
  void fields(const uint8_t* codes, int shift = 0) {
    for (int first = 0; first < kCount; first += kRun * 8 / kBits) {
      uint8_t run[kRun] = {};
      for (int layer = 0; layer < 8 / kBits; ++layer) {
        for (int i = 0; i < kRun; ++i) {
          run[i] |= (codes[first + layer * kRun + i] >> shift & ((1 << kBits) - 1)) << layer * kBits;
        }
      }
      append(run, kRun);
    }
  }

  template <int kCount>
  void signed_bytes(const uint8_t* codes, int lowest) {
    int8_t bytes[kCount];
    for (int i = 0; i < kCount; ++i) bytes[i] = static_cast<int8_t>(codes[i] + lowest);
    append(bytes, kCount);
  }

  // Q2_K: sixteen 4-bit scales and minima.
  void four_bit_pairs(const Quantised& block) {
    uint8_t bytes[16];
    for (int i = 0; i < 16; ++i) bytes[i] = block.scale_codes[i] | block.offset_codes[i] << 4;
    append(bytes, sizeof(bytes));
  }

  // Q4_K and Q5_K: eight 6-bit scales and minima.
  void six_bit_pairs(const Quantised& block) {
    uint8_t bytes[12];
    for (int i = 0; i < 4; ++i) {
      bytes[i] = block.scale_codes[i] | block.scale_codes[i + 4] >> 4 << 6;
      bytes[i + 4] = block.offset_codes[i] | block.offset_codes[i + 4] >> 4 << 6;
      bytes[i + 8] = (block.scale_codes[i + 4] & 15) | (block.offset_codes[i + 4] & 15) << 4;
    }
    append(bytes, sizeof(bytes));
  }

 private:
  void append(const void* bytes, size_t size) {
    std::memcpy(at_, bytes, size);
    at_ += size;
  }

  std::byte* at_;
};

void write_small_block(DType type, const Quantised& blocks, int index, Writer& out) {
  const uint8_t* codes = &blocks.codes[index * 32];
  out.half(blocks.scale[index]);
  if (type == DType::q8_0) return out.signed_bytes<32>(codes, -127);
  if (type == DType::q4_1 || type == DType::q5_1) out.half(blocks.offset[index]);
  if (type == DType::q5_0 || type == DType::q5_1) out.fields<32, 1, 1>(codes, 4);
  out.fields<32, 4, 16>(codes);
}

void write_large_block(DType type, const Quantised& block, Writer& out) {
  const uint8_t* codes = block.codes.data();
  const uint8_t* scales = block.scale_codes.data();
  if (type == DType::q2_k) {
    out.four_bit_pairs(block);
    out.fields<256, 2, 32>(codes);
    out.half(block.scale[0]);
    out.half(block.offset[0]);
  } else if (type == DType::q3_k) {
    out.fields<256, 1, 32>(codes, 2);
    out.fields<256, 2, 32>(codes);
    out.fields<16, 4, 8>(scales);
    out.fields<16, 2, 4>(scales, 4);
    out.half(block.scale[0]);
  } else if (type == DType::q6_k) {
    out.fields<256, 4, 64>(codes);
    out.fields<256, 2, 32>(codes, 4);
    out.signed_bytes<16>(scales, -128);
    out.half(block.scale[0]);
  } else if (type == DType::iq4_xs) {
    out.half(block.scale[0]);
    out.fields<8, 2, 1>(scales, 4);
    out.fields<8, 4, 1>(scales);
    out.fields<256, 4, 16>(codes);
  } else {
    out.half(block.scale[0]);
    out.half(block.offset[0]);
    out.six_bit_pairs(block);
    if (type == DType::q5_k) out.fields<256, 1, 32>(codes, 4);
    out.fields<256, 4, 32>(codes);
  }
}

template <auto kConvert>
void convert_each(std::span<const float> values, std::byte* bytes) {
  for (size_t i = 0; i < values.size(); ++i) {
    const auto element = kConvert(values[i]);
    std::memcpy(bytes + i * sizeof(element), &element, sizeof(element));
  }
}

}  // namespace

void encode(DType type, std::span<const float> values, std::byte* bytes) {
  if (type == DType::f16) return convert_each<f32_to_f16>(values, bytes);
  if (type == DType::bf16) return convert_each<f32_to_bf16>(values, bytes);
  if (type == DType::f32) {
    std::copy_n(std::as_bytes(values).data(), values.size_bytes(), bytes);
    return;
  }
  if (type == DType::mxfp4) return encode_mxfp4(values, bytes);
  const Scheme scheme = scheme_of(type);
  Writer out(bytes);
  Quantised blocks;
  for (size_t first = 0; first < values.size(); first += kLargestBlock) {
    const int count = static_cast<int>(std::min<size_t>(kLargestBlock, values.size() - first));
    quantise(scheme, values.subspan(first, count), blocks);
    if (info(type).block_values == kLargestBlock) {
      write_large_block(type, blocks, out);
    } else {
      for (int index = 0; index < count / 32; ++index) write_small_block(type, blocks, index, out);
    }
  }
}

}  // namespace isotone
