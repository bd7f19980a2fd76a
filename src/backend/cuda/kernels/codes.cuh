// The arithmetic of program/kv_codec.h, and where codes and basis rows lie.
#pragma once

#include <climits>

#include "backend/cuda/kernels/cached_keys.cuh"
#include "backend/cuda/kernels/coded_arguments.h"
#include "backend/cuda/kernels/primitives.cuh"

namespace isotone::cuda {
namespace {

// The Hadamard transform of 128 elements, four in each lane.
__device__ inline float4 spread_quad(float4 x, const CodedView& coded) {
  x = {x.x + x.y, x.x - x.y, x.z + x.w, x.z - x.w};
  x = {x.x + x.z, x.y + x.w, x.x - x.z, x.y - x.w};
#pragma unroll
  for (int step = 1; step < 32; step *= 2) {
    if (4 * step >= coded.run) break;
    const float sign = lane_index() & step ? -1 : 1;
    const auto mix = [&](float own) { return fmaf(own, sign, __shfl_xor_sync(kAllLanes, own, step)); };
    x = {mix(x.x), mix(x.y), mix(x.z), mix(x.w)};
  }
  return {x.x * coded.run_factor, x.y * coded.run_factor, x.z * coded.run_factor, x.w * coded.run_factor};
}

// `block` is an index into the step's list. Side 0 is the keys, and side 1 the values.
__device__ inline uint8_t* coded_piece(const CacheView& cache, int bits, int block, int kv_head, int side,
                                       int piece) {
  return reinterpret_cast<uint8_t*>(cache.blocks[block] + cache.layer_offset) +
         ((2 * kv_head + side) * kBlockPieces + piece) * piece_bytes(cache.padded_dim, bits);
}

__device__ inline const __half* multipliers_of(const uint8_t* piece, int padded_dim, int bits) {
  return reinterpret_cast<const __half*>(piece + piece_code_bytes(padded_dim, bits));
}

// A tiered store's tasks lie within one block. Beyond every block for the other stores.
__device__ inline int first_hot_block(const CodedView& coded, const AttentionTask& task) {
  return coded.hot_blocks < 0 ? INT_MAX : task.first_position / kBlockPositions - coded.hot_blocks;
}

// Code `field` of each half of a word, less the middle code and over 2^(bits - 1), which is exact.
__device__ inline __half2 centred_pair(uint32_t word, int field, int bits) {
  // At the top of the mantissa of 2, a code counts in just those units.
  constexpr uint32_t kTwos = 0x40004000;
  const int top = 10 - bits;
  const uint32_t mask = ((1U << bits) - 1) * 0x10001U << top;
  uint32_t biased;
  asm("lop3.b32 %0, %1, %2, %3, 0xea;"
      : "=r"(biased)
      : "r"(__funnelshift_l(word, word, top - field * bits)), "r"(mask), "r"(kTwos));
  return __hsub2_rn(bits_as<__half2>(biased), bits_as<__half2>(kTwos | mask >> 1));
}

// The one definition of what attention reads from codes.
__device__ inline uint32_t decode_pair(uint32_t word, int field, int bits, __half2 multipliers) {
  return bits_as<uint32_t>(__hmul2_rn(centred_pair(word, field, bits), multipliers));
}

// One head's key in a basis row. Its value follows.
__device__ inline __half* basis_head(std::byte* row, const CodedView& coded, int padded_dim, int kv_head) {
  return reinterpret_cast<__half*>(row + coded.basis_offset) + kv_head * 2 * padded_dim;
}

// Element `i` of a key that is turned to `position`, or back from its negative. `own` is that element before.
template <class Element>
__device__ inline float turned(const Element* key, int i, float own, const CodedView& coded, int position) {
  if (i >= 2 * coded.pairs) return own;
  const bool second = coded.halves ? i >= coded.pairs : i % 2 == 1;
  const int apart = coded.halves ? coded.pairs : 1;
  const float angle = position * coded.frequencies[coded.halves ? i - (second ? apart : 0) : i / 2];
  // The hardware's sine is accurate only within one turn.
  const float turns = rintf(angle * 0.159154943F);
  const float rest = fmaf(turns, 1.74845553e-7F, fmaf(turns, -6.28318548F, angle));
  const float other = static_cast<float>(key[second ? i - apart : i + apart]);
  return fmaf(own, __cosf(rest), (second ? other : -other) * __sinf(rest));
}

}  // namespace
}  // namespace isotone::cuda
