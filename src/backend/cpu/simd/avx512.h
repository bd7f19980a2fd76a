// The primitives for AVX-512 with VNNI; portable.h says what each one means.
#pragma once

#include "backend/cpu/simd/x86.h"

namespace isotone::cpu {
namespace {
constexpr int kLanes = 16;
}
}  // namespace isotone::cpu

#include "backend/cpu/simd/vector.h"

namespace isotone::cpu {
namespace {

constexpr TileShape kIntegerTile{.vectors = 2, .tokens = 6};
constexpr TileShape kFloatTile{.vectors = 4, .tokens = 6};
// With four streams, a Zen 5 reads up to a quarter slower and a Xeon no faster.
constexpr StreamShape kStreamShape{.streams = 1, .bytes_ahead = 6144, .locality = 2, .tokens = 6};
constexpr int kAttentionVectors = 4;
constexpr bool kUnsignedBytes = true;

ISOTONE_INLINE Floats fma(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
ISOTONE_INLINE Floats max(Floats a, Floats b) { return _mm512_max_ps(a, b); }
ISOTONE_INLINE Floats min(Floats a, Floats b) { return _mm512_min_ps(a, b); }
ISOTONE_INLINE Ints max(Ints a, Ints b) { return as<Ints>(_mm512_max_epi32(as<__m512i>(a), as<__m512i>(b))); }
ISOTONE_INLINE float max_lane(Floats value) { return _mm512_reduce_max_ps(value); }
ISOTONE_INLINE int32_t max_lane(Ints value) { return _mm512_reduce_max_epi32(as<__m512i>(value)); }
ISOTONE_INLINE uint32_t sum_lanes(Words value) { return _mm512_reduce_add_epi32(as<__m512i>(value)); }

ISOTONE_INLINE Words load_bytes(const void* at) { return as<Words>(_mm512_cvtepu8_epi32(load<__m128i>(at))); }
ISOTONE_INLINE Words load_shorts(const void* at) {
  return as<Words>(_mm512_cvtepu16_epi32(load<__m256i>(at)));
}
ISOTONE_INLINE Floats load_halves(const void* at) { return _mm512_cvtph_ps(load<__m256i>(at)); }

ISOTONE_INLINE void store_halves(uint16_t* at, Floats value) {
  store(at, _mm512_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT));
}

ISOTONE_INLINE void store_bytes(void* at, Words value) {
  store(at, _mm512_cvtepi32_epi8(as<__m512i>(value)));
}

ISOTONE_INLINE Words look_up(const int8_t* table, Words codes) {
  return as<Words>(_mm512_shuffle_epi8(_mm512_broadcast_i32x4(load<__m128i>(table)), as<__m512i>(codes)));
}

constexpr int dot_run(int /*max_code*/) { return 8; }

template <int kMaxCode>
ISOTONE_INLINE Words dot_add(Words run, Words codes, Words activations) {
  // With the intrinsic, g++ 12 copies the accumulator around each instruction.
  asm("vpdpbusd %2, %1, %0" : "+v"(run) : "v"(codes), "v"(activations));
  return run;
}

template <int kMaxCode>
ISOTONE_INLINE Words dot_begin(Words sum, Words codes, Words activations) {
  return dot_add<kMaxCode>(sum, codes, activations);
}

ISOTONE_INLINE Words dot_end(Words /*sum*/, Words run) { return run; }

}  // namespace
}  // namespace isotone::cpu
