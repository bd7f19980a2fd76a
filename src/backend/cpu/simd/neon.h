// The primitives for NEON with the dot product extension; portable.h says what each one means.
#pragma once

#include <arm_neon.h>

namespace isotone::cpu {
namespace {
constexpr int kLanes = 4;
}
}  // namespace isotone::cpu

#include "backend/cpu/simd/vector.h"

namespace isotone::cpu {
namespace {

constexpr TileShape kIntegerTile{.vectors = 4, .tokens = 3};
constexpr TileShape kFloatTile{.vectors = 4, .tokens = 6};
constexpr StreamShape kStreamShape{.streams = 8, .bytes_ahead = 768};
constexpr int kAttentionVectors = 4;
constexpr bool kUnsignedBytes = false;

ISOTONE_INLINE Floats fma(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }
ISOTONE_INLINE Floats max(Floats a, Floats b) { return a > b ? a : b; }
ISOTONE_INLINE Floats min(Floats a, Floats b) { return a < b ? a : b; }
ISOTONE_INLINE Ints max(Ints a, Ints b) { return vmaxq_s32(a, b); }
ISOTONE_INLINE float max_lane(Floats value) { return vmaxvq_f32(value); }
ISOTONE_INLINE int32_t max_lane(Ints value) { return vmaxvq_s32(value); }
ISOTONE_INLINE uint32_t sum_lanes(Words value) { return vaddvq_u32(value); }

ISOTONE_INLINE Words load_bytes(const void* at) {
  return vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(load<uint32_t>(at)))));
}
ISOTONE_INLINE Words load_shorts(const void* at) { return vmovl_u16(load<uint16x4_t>(at)); }
ISOTONE_INLINE Floats load_halves(const void* at) { return vcvt_f32_f16(load<float16x4_t>(at)); }
ISOTONE_INLINE void store_halves(uint16_t* at, Floats value) { store(at, vcvt_f16_f32(value)); }

ISOTONE_INLINE void store_bytes(void* at, Words value) {
  const uint16x4_t shorts = vmovn_u32(value);
  store(at, vget_lane_u32(vreinterpret_u32_u8(vmovn_u16(vcombine_u16(shorts, shorts))), 0));
}

ISOTONE_INLINE Words look_up(const int8_t* table, Words codes) {
  return as<Words>(vqtbl1q_s8(vld1q_s8(table), as<uint8x16_t>(codes)));
}

constexpr int dot_run(int /*max_code*/) { return 8; }

template <int kMaxCode>
ISOTONE_INLINE Words dot_add(Words run, Words codes, Words activations) {
  return as<Words>(vdotq_s32(as<int32x4_t>(run), as<int8x16_t>(codes), as<int8x16_t>(activations)));
}

template <int kMaxCode>
ISOTONE_INLINE Words dot_begin(Words sum, Words codes, Words activations) {
  return dot_add<kMaxCode>(sum, codes, activations);
}

ISOTONE_INLINE Words dot_end(Words /*sum*/, Words run) { return run; }

}  // namespace
}  // namespace isotone::cpu
