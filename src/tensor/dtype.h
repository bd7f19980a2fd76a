// Element types. A quantised type stores a row as whole blocks, laid out as GGUF lays them out.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace isotone {

enum class DType {
  f32,
  f16,
  bf16,
  q8_0,
  q4_0,
  q4_1,
  q5_0,
  q5_1,
  q2_k,
  q3_k,
  q4_k,
  q5_k,
  q6_k,
  iq4_nl,
  iq4_xs,
  mxfp4
};

struct DTypeInfo {
  DType type;
  std::string_view name;
  uint32_t gguf_id;
  int block_values;
  int block_bytes;
};

inline constexpr std::array<DTypeInfo, 16> kDTypes{{
    {DType::f32, "f32", 0, 1, 4},
    {DType::f16, "f16", 1, 1, 2},
    {DType::bf16, "bf16", 30, 1, 2},
    {DType::q8_0, "q8_0", 8, 32, 34},
    {DType::q4_0, "q4_0", 2, 32, 18},
    {DType::q4_1, "q4_1", 3, 32, 20},
    {DType::q5_0, "q5_0", 6, 32, 22},
    {DType::q5_1, "q5_1", 7, 32, 24},
    {DType::q2_k, "q2_k", 10, 256, 84},
    {DType::q3_k, "q3_k", 11, 256, 110},
    {DType::q4_k, "q4_k", 12, 256, 144},
    {DType::q5_k, "q5_k", 13, 256, 176},
    {DType::q6_k, "q6_k", 14, 256, 210},
    {DType::iq4_nl, "iq4_nl", 20, 32, 18},
    {DType::iq4_xs, "iq4_xs", 23, 256, 136},
    {DType::mxfp4, "mxfp4", 39, 32, 17},
}};

// The sixteen levels that an IQ4 code stands for.
inline constexpr int8_t kIq4Levels[16] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                          1,    13,   25,  38,  53,  69,  89,  113};

// Twice the values that an MXFP4 code stands for. A block is an exponent e and 16 bytes of codes, and
// its values are these levels times 2^(e - 128).
inline constexpr int8_t kMxfp4Levels[16] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

constexpr const DTypeInfo& info(DType type) { return kDTypes[static_cast<size_t>(type)]; }

constexpr bool is_quantised(DType type) { return info(type).block_values > 1; }

// `values` is a whole number of blocks.
constexpr int64_t byte_size(DType type, int64_t values) {
  return values / info(type).block_values * info(type).block_bytes;
}

constexpr std::optional<DType> find_dtype(std::string_view name) {
  for (const DTypeInfo& entry : kDTypes) {
    if (entry.name == name) return entry.type;
  }
  return std::nullopt;
}

}  // namespace isotone
