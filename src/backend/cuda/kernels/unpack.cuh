// The one definition of a packed weight's value, for small steps and large alike.
#pragma once

#include <type_traits>

#include "backend/cuda/kernels/stored.cuh"
#include "backend/cuda/kernels/tensor_cores.cuh"

namespace isotone::cuda {
namespace {

__device__ inline uint8_t* tile_address(const PackedMatrix& matrix, int panel, int tile) {
  const int64_t index =
      (int64_t{panel / kBandPanels} * matrix.tiles_per_panel + tile) * kBandPanels + panel % kBandPanels;
  return matrix.tiles + index * matrix.tile_bytes;
}

// Loads entry `index` of an array whose entries are kCount words, in pieces of at most 16 bytes.
template <int kCount>
__device__ inline void load_words(uint32_t* words, const uint8_t* array, int index) {
  if constexpr (kCount == 1) {
    words[0] = reinterpret_cast<const uint32_t*>(array)[index];
  } else if constexpr (kCount == 2) {
    const uint2 piece = reinterpret_cast<const uint2*>(array)[index];
    words[0] = piece.x, words[1] = piece.y;
  } else {
#pragma unroll
    for (int i = 0; i < kCount; i += 4) {
      const uint4 piece = reinterpret_cast<const uint4*>(array)[i * 8 + index];
      words[i] = piece.x, words[i + 1] = piece.y, words[i + 2] = piece.z, words[i + 3] = piece.w;
    }
  }
}

// A plane's bits for column pair `u` of one row, moved to bit `target` of each half.
template <int kBits>
__device__ inline uint32_t plane_field(const uint32_t* words, int u, int odd_row, int target) {
  const int bit = plane_bit(kBits, u);
  const int shift = bit % 32 - target;
  const uint32_t word = shift >= 0 ? words[bit / 32] >> shift : words[bit / 32] << -shift;
  return word & ((1U << kBits) - 1) * 0x10001U << (target + 4 * odd_row);
}

template <DType kType>
__device__ inline __half2 code_pair(const uint32_t* low, const uint32_t* high, int u, int odd_row) {
  constexpr Layout kLayout = layout_of(kType);
  uint32_t codes = 0;
  if constexpr (kLayout.low_bits == 8 || kLayout.has_levels) {
    const uint32_t bytes =
        kLayout.has_levels ? look_up_levels<kLayout.is_mxfp4>(low[u / 2] >> u % 2 * 16) : low[u];
    codes = odd_row ? __byte_perm(bytes, 0, 0x4341) : bytes & 0x00ff00ff;
  } else {
    codes = plane_field<kLayout.low_bits>(low, u, odd_row, 0);
    if constexpr (kLayout.high_bits > 0)
      codes |= plane_field<kLayout.high_bits>(high, u, odd_row, kLayout.low_bits);
  }
  return bits_as<__half2>(codes);
}

// Term 0 is a group's scale and term 1 its minimum, for the lane's two rows.
template <DType kType>
__device__ inline __half2 group_term(const uint32_t* scales, const uint32_t* shared, int group, int term) {
  constexpr Layout kLayout = layout_of(kType);
  const int index = group * kLayout.terms() + term;
  if constexpr (!kLayout.two_level) return bits_as<__half2>(scales[index]);
  constexpr uint32_t kExponents = kLayout.has_minimum ? 0x3c003c00 : 0x64006400;
  const auto biased =
      bits_as<__half2>(__byte_perm(kExponents, scales[index / 2], index % 2 ? 0x1716 : 0x1514));
  const auto factor = bits_as<__half2>(shared[term]);
  if constexpr (kLayout.has_minimum) return __hfma2(biased, factor, __hneg2(factor));
  return __hmul2_rn(__hsub2_rn(biased, bits_as<__half2>(kExponents | 0x00800080)), factor);
}

template <DType kType>
__device__ inline void unpack(Fragment& weights, const uint8_t* tile, int chunk_index) {
  constexpr Layout kLayout = layout_of(kType);
  const uint8_t* chunk = tile + chunk_index * kLayout.chunk_bytes();
  const int lane = lane_index();
  if constexpr (kLayout.group == 0) {
    load_words<16>(weights, chunk, lane);
  } else {
    uint32_t low[8], high[2], scales[4], shared[2];
    load_words<kLayout.low_bits>(low, chunk, lane);
    if constexpr (kLayout.high_bits > 0)
      load_words<kLayout.high_bits>(high, chunk + 128 * kLayout.low_bits, lane);
    load_words<kLayout.scale_bytes() / 32>(scales, chunk + kLayout.code_bytes(), lane / 4);
    if constexpr (kLayout.two_level)
      load_words<kLayout.terms()>(shared, tile + kLayout.chunks * kLayout.chunk_bytes(), lane / 4);
    constexpr uint32_t kMinusZeroCode =
        0x80008000 | kLayout.zero_code |
        static_cast<uint32_t>(kLayout.zero_code * kLayout.unit(1) / kLayout.unit(0)) << 16;
#pragma unroll
    for (int u = 0; u < 8; ++u) {
      const int group = 8 * u / kLayout.group;
      const __half2 scale = group_term<kType>(scales, shared, group, 0);
      const __half2 minimum = kLayout.has_minimum
                                  ? group_term<kType>(scales, shared, group, 1)
                                  : __hmul2_rn(scale, bits_as<__half2>(uint32_t{kMinusZeroCode}));
      weights[2 * u] = bits_as<uint32_t>(
          __hfma2(code_pair<kType>(low, high, u, 0), __low2half2(scale), __low2half2(minimum)));
      weights[2 * u + 1] = bits_as<uint32_t>(
          __hfma2(code_pair<kType>(low, high, u, 1), __high2half2(scale), __high2half2(minimum)));
    }
  }
}

template <DType kType>
using TypeTag = std::integral_constant<DType, kType>;

// Calls body(tag), where the tag's `value` is `type`, known at compile time.
template <class Body>
__device__ inline void with_packed_type(DType type, Body body) {
  // clang-format off
  if (type == DType::q4_k) return body(TypeTag<DType::q4_k>());
  if (type == DType::q6_k) return body(TypeTag<DType::q6_k>());
  if (type == DType::f16) return body(TypeTag<DType::f16>());
  switch (type) {
    case DType::q4_0: return body(TypeTag<DType::q4_0>());
    case DType::q4_1: return body(TypeTag<DType::q4_1>());
    case DType::q5_0: return body(TypeTag<DType::q5_0>());
    case DType::q5_1: return body(TypeTag<DType::q5_1>());
    case DType::q2_k: return body(TypeTag<DType::q2_k>());
    case DType::q3_k: return body(TypeTag<DType::q3_k>());
    case DType::q5_k: return body(TypeTag<DType::q5_k>());
    case DType::iq4_nl: return body(TypeTag<DType::iq4_nl>());
    case DType::iq4_xs: return body(TypeTag<DType::iq4_xs>());
    case DType::mxfp4: return body(TypeTag<DType::mxfp4>());
    default: return body(TypeTag<DType::q8_0>());
  }
  // clang-format on
}

__device__ inline void unpack(DType type, Fragment& weights, const uint8_t* tile, int chunk) {
  with_packed_type(type, [&](auto tag) { unpack<decltype(tag)::value>(weights, tile, chunk); });
}

}  // namespace
}  // namespace isotone::cuda
