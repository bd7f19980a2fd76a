// The primitives for AVX2 with FMA and F16C, and with or without VNNI; portable.h says what each one means.
#pragma once

#include "backend/cpu/simd/x86.h"

namespace isotone::cpu {
namespace {
constexpr int kLanes = 8;
}
}  // namespace isotone::cpu

#include "backend/cpu/simd/vector.h"

namespace isotone::cpu {
namespace {

constexpr TileShape kFloatTile{.vectors = 2, .tokens = 6};
constexpr int kAttentionVectors = 2;

ISOTONE_INLINE Floats fma(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
ISOTONE_INLINE Floats max(Floats a, Floats b) { return _mm256_max_ps(a, b); }
ISOTONE_INLINE Floats min(Floats a, Floats b) { return _mm256_min_ps(a, b); }
ISOTONE_INLINE Ints max(Ints a, Ints b) { return as<Ints>(_mm256_max_epi32(as<__m256i>(a), as<__m256i>(b))); }

template <class Vector, class Join>
ISOTONE_INLINE auto join_lanes(Vector value, Join join) {
  value = join(value, __builtin_shufflevector(value, value, 4, 5, 6, 7, 0, 1, 2, 3));
  value = join(value, __builtin_shufflevector(value, value, 2, 3, 0, 1, 6, 7, 4, 5));
  value = join(value, __builtin_shufflevector(value, value, 1, 0, 3, 2, 5, 4, 7, 6));
  return value[0];
}

template <class Vector>
ISOTONE_INLINE auto max_lane(Vector value) {
  return join_lanes(value, [](Vector a, Vector b) { return max(a, b); });
}

ISOTONE_INLINE uint32_t sum_lanes(Words value) {
  return join_lanes(value, [](Words a, Words b) { return a + b; });
}

ISOTONE_INLINE Words load_bytes(const void* at) {
  return as<Words>(_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(load<int64_t>(at))));
}
ISOTONE_INLINE Words load_shorts(const void* at) {
  return as<Words>(_mm256_cvtepu16_epi32(load<__m128i>(at)));
}
ISOTONE_INLINE Floats load_halves(const void* at) { return _mm256_cvtph_ps(load<__m128i>(at)); }

ISOTONE_INLINE void store_halves(uint16_t* at, Floats value) {
  store(at, _mm256_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT));
}

ISOTONE_INLINE void store_bytes(void* at, Words value) {
  const auto words = as<__m256i>(value);
  const __m128i shorts = _mm_packs_epi32(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1));
  store(at, _mm_cvtsi128_si64(_mm_packs_epi16(shorts, shorts)));
}

ISOTONE_INLINE Words look_up(const int8_t* table, Words codes) {
  return as<Words>(
      _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(load<__m128i>(table)), as<__m256i>(codes)));
}

#if defined(__AVXVNNI__)

constexpr TileShape kIntegerTile{.vectors = 2, .tokens = 4};
constexpr StreamShape kStreamShape{.streams = 2, .bytes_ahead = 6144, .locality = 2};
constexpr bool kUnsignedBytes = true;

constexpr int dot_run(int /*max_code*/) { return 8; }

template <int kMaxCode>
ISOTONE_INLINE Words dot_add(Words run, Words codes, Words activations) {
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(run) : "x"(codes), "x"(activations));
  return run;
}

template <int kMaxCode>
ISOTONE_INLINE Words dot_begin(Words sum, Words codes, Words activations) {
  return dot_add<kMaxCode>(sum, codes, activations);
}

ISOTONE_INLINE Words dot_end(Words /*sum*/, Words run) { return run; }

#else

constexpr TileShape kIntegerTile{.vectors = 2, .tokens = 3};
// With eight streams, a Zen 3 reads a third slower.
constexpr StreamShape kStreamShape{.streams = 4, .bytes_ahead = 512};
constexpr bool kUnsignedBytes = false;

// A run is summed in 16-bit lanes, each of which gains at most 2 * 127 * max_code a word.
constexpr int dot_run(int max_code) {
  return max_code <= 15 ? 8 : max_code <= 31 ? 4 : max_code <= 63 ? 2 : 1;
}

template <int kMaxCode>
ISOTONE_INLINE Words dot_begin(Words /*sum*/, Words codes, Words activations) {
  const auto weights = as<__m256i>(codes);
  const auto inputs = as<__m256i>(activations);
  if constexpr (kMaxCode < 128) return as<Words>(_mm256_maddubs_epi16(weights, inputs));
  // The first operand is unsigned, so a weight's sign moves to the activation. |-128| reads as 128.
  return as<Words>(_mm256_maddubs_epi16(_mm256_abs_epi8(weights), _mm256_sign_epi8(inputs, weights)));
}

// The empty statements stop g++ from regrouping a chain of sums into a tree that spills.
template <int kMaxCode>
ISOTONE_INLINE Words dot_add(Words run, Words codes, Words activations) {
  run = as<Words>(
      _mm256_add_epi16(as<__m256i>(run), as<__m256i>(dot_begin<kMaxCode>(run, codes, activations))));
  asm("" : "+x"(run));
  return run;
}

ISOTONE_INLINE Words dot_end(Words sum, Words run) {
  sum += as<Words>(_mm256_madd_epi16(as<__m256i>(run), _mm256_set1_epi16(1)));
  asm("" : "+x"(sum));
  return sum;
}

#endif

}  // namespace
}  // namespace isotone::cpu
