// The arithmetic of program/kv_codec.h, and where codes and basis rows lie.
#pragma once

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

// `block` is an index into the step's list.
__device__ inline uint8_t* coded_piece(const CacheView& cache, int bits, int block, int kv_head, int piece) {
  return reinterpret_cast<uint8_t*>(cache.blocks[block] + cache.layer_offset) +
         (kv_head * kDecodingWarps + piece) * piece_bytes(cache.padded_dim, bits);
}

// Eight codes fill one or two words. Each pair of them shares a place in the two halves of a word.
constexpr int code_bit(int bits, int element) {
  const int pair = element / 2, pairs_in_word = 16 / bits;
  return pair / pairs_in_word * 32 + pair % pairs_in_word * bits + element % 2 * 16;
}

// Pair `pair` of eight codes, each less the middle code and over 2^(kBits - 1), which is exact.
template <int kBits>
__device__ inline __half2 centred_pair(const uint32_t* words, int pair) {
  // At the top of the mantissa of 2, a code counts in just those units.
  constexpr int kTop = 10 - kBits;
  constexpr uint32_t kMask = ((1U << kBits) - 1) * 0x10001U << kTop;
  const int bit = code_bit(kBits, 2 * pair), shift = kTop - bit % 32;
  const uint32_t moved = shift >= 0 ? words[bit / 32] << shift : words[bit / 32] >> -shift;
  uint32_t biased;
  asm("lop3.b32 %0, %1, %2, %3, 0xea;" : "=r"(biased) : "r"(moved), "n"(kMask), "r"(0x40004000));
  return __hsub2_rn(bits_as<__half2>(biased), bits_as<__half2>(uint32_t{0x40004000 | kMask >> 1}));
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
