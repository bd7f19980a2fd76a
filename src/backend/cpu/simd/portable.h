// The primitives in plain C++. This file says what each one means; the others do the same faster.
#pragma once

#include <cmath>

#include "tensor/dtype.h"
#include "tensor/half.h"

#define ISOTONE_ROLLED_LOOPS

namespace isotone::cpu {
namespace {
constexpr int kLanes = 4;
}
}  // namespace isotone::cpu

#include "backend/cpu/simd/vector.h"

namespace isotone::cpu {
namespace {

// The outputs that the innermost loops keep in registers: vectors of rows or keys, by tokens.
constexpr TileShape kIntegerTile{.vectors = 2, .tokens = 2};
constexpr TileShape kFloatTile{.vectors = 2, .tokens = 2};
constexpr StreamShape kStreamShape{.streams = 8, .bytes_ahead = 768};
constexpr int kAttentionVectors = 2;

// Whether dot products take 8-bit weights as unsigned, with 128 added.
constexpr bool kUnsignedBytes = false;

// a * b + c, rounded once.
inline float fused(float a, float b, float c) {
#if !defined(FP_FAST_FMAF)
  // Without the instruction, std::fma is very slow. Rounding twice, through double, is the same
  // unless the double lies halfway between two floats or the float is subnormal.
  const double sum = static_cast<double>(a) * b + c;
  const bool halfway = (as<uint64_t>(sum) & 0x1FFFFFFF) == 0x10000000;
  if (!halfway && (std::abs(sum) >= 0x1p-126 || sum == 0)) return static_cast<float>(sum);
#endif
  return std::fma(a, b, c);
}

inline Floats fma(Floats a, Floats b, Floats c) {
#pragma GCC unroll 4
  for (int i = 0; i < kLanes; ++i) c[i] = fused(a[i], b[i], c[i]);
  return c;
}

// `b` where either is NaN.
inline Floats max(Floats a, Floats b) { return a > b ? a : b; }
inline Floats min(Floats a, Floats b) { return a < b ? a : b; }
inline Ints max(Ints a, Ints b) { return a > b ? a : b; }

template <class Vector>
auto max_lane(Vector value) {
  auto highest = value[0];
  for (int i = 1; i < kLanes; ++i) highest = value[i] > highest ? value[i] : highest;
  return highest;
}

inline uint32_t sum_lanes(Words value) { return value[0] + value[1] + value[2] + value[3]; }

// kLanes 8-bit or 16-bit integers, zero-extended.
inline Words load_bytes(const void* at) {
  const auto* bytes = static_cast<const uint8_t*>(at);
  return Words{bytes[0], bytes[1], bytes[2], bytes[3]};
}

inline Words load_shorts(const void* at) {
  Words value{};
  for (int i = 0; i < kLanes; ++i) value[i] = load<uint16_t>(static_cast<const char*>(at) + 2 * i);
  return value;
}

inline Floats load_halves(const void* at) {
  const Words bits = load_shorts(at);
  Floats value{};
  for (int i = 0; i < kLanes; ++i) value[i] = f16_to_f32(bits[i]);
  return value;
}

inline void store_halves(uint16_t* at, Floats value) {
  for (int i = 0; i < kLanes; ++i) at[i] = f32_to_f16(value[i]);
}

// The low byte of each lane, which holds a value within +-127.
inline void store_bytes(void* at, Words value) {
  for (int i = 0; i < kLanes; ++i) static_cast<uint8_t*>(at)[i] = value[i];
}

// Replaces each byte, which is under 16, by table[byte].
inline Words look_up(const int8_t* table, Words codes) {
  uint8_t bytes[sizeof(Words)];
  store(bytes, codes);
  for (uint8_t& byte : bytes) byte = table[byte];
  return load<Words>(bytes);
}

// Integer dot products. In each lane, four byte codes of at most kMaxCode (255 stands for 8-bit
// weights) meet four signed activations. A run of up to dot_run() words starts with dot_begin, goes
// on with dot_add, and is added to `sum` by dot_end.
constexpr int dot_run(int /*max_code*/) { return 8; }

template <int kMaxCode>
Words dot_add(Words run, Words codes, Words activations) {
#pragma GCC unroll 4
  for (int shift = 0; shift < 32; shift += 8) {
    run += as<Words>((as<Ints>(codes << shift) >> 24) * (as<Ints>(activations << shift) >> 24));
  }
  return run;
}

template <int kMaxCode>
Words dot_begin(Words sum, Words codes, Words activations) {
  return dot_add<kMaxCode>(sum, codes, activations);
}

inline Words dot_end(Words /*sum*/, Words run) { return run; }

}  // namespace
}  // namespace isotone::cpu
