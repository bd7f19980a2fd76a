// What heads.cuh does, for the stores that keep codes. A warp works on one head, in shared memory.
#pragma once

#include "backend/cuda/kernels/codes.cuh"

namespace isotone::cuda {
namespace {

// Attention reads f16, and multiplies codes by up to 16/15 of the largest element.
constexpr float kLargestCoded = 61400;

// A head, padded with zeros. Each function starts and ends with the warp in step.
struct SharedHead {
  float* data;
  int length;  // without the padding
  int dim;

  template <class Element>
  __device__ void assign(Element element) const {
#pragma unroll 4
    for (int i = lane_index(); i < dim; i += 32) data[i] = element(i);
    __syncwarp();
  }

  __device__ void normalise(const Normaliser& norm) const {
    if (norm.scale == nullptr) return;
    float mean = 0, squares = 0;
    if (norm.centres) {
      for (int i = lane_index(); i < length; i += 32) mean += data[i];
      mean = lane_sum(mean) / length;
    }
    for (int i = lane_index(); i < length; i += 32) squares = fmaf(data[i] - mean, data[i] - mean, squares);
    const float gain = rsqrtf(lane_sum(squares) / length + norm.epsilon);
    assign([&](int i) {
      return i < length ? (data[i] - mean) * gain * norm.scale[i] + (norm.bias ? norm.bias[i] : 0) : 0;
    });
  }

  // `factors` has each pair's cosine and sine.
  __device__ void rotate(const HeadSource& source, const float2* factors) const {
    for (int pair = lane_index(); pair < source.pairs; pair += 32) {
      float& first = data[source.halves ? pair : 2 * pair];
      float& second = data[source.halves ? pair + source.pairs : 2 * pair + 1];
      const float2 x{first, second}, factor = factors[pair];
      first = x.x * factor.x - x.y * factor.y, second = x.x * factor.y + x.y * factor.x;
    }
    __syncwarp();
  }

  __device__ void spread(const CodedView& coded) const {
    for (int i = 4 * lane_index(); i - 4 * lane_index() < dim; i += 128) {
      auto* quad = reinterpret_cast<float4*>(data + i);
      const float4 mixed = spread_quad(i < dim ? *quad : float4{}, coded);
      if (i < dim) *quad = mixed;
    }
    __syncwarp();
  }

  // NaN if any element is.
  __device__ float largest() const {
    int bits = 0;
    for (int i = lane_index(); i < dim; i += 32) bits = max(bits, __float_as_int(data[i]) & 0x7fffffff);
    return __int_as_float(__reduce_max_sync(kAllLanes, bits));
  }

  // Returns what its centred codes are multiplied by.
  template <int kBits>
  __device__ float quantise(uint8_t* codes, float largest) const {
    constexpr float kOffset = 1 << (kBits - 1), kMiddle = kOffset - 0.5F;
    const bool vanishes = !(largest >= 1e-30F);
    const float inverse = kMiddle / largest;
    for (int unit = lane_index(); unit < dim / 8; unit += 32) {
      uint64_t word = 0;
#pragma unroll
      for (int i = 0; i < 8; ++i)
        word |= uint64_t{static_cast<uint32_t>(data[8 * unit + i] * inverse + kOffset)} << code_bit(kBits, i);
      if constexpr (kBits == 8) reinterpret_cast<uint64_t*>(codes)[unit] = vanishes ? 0 : word;
      if constexpr (kBits == 4) reinterpret_cast<uint32_t*>(codes)[unit] = vanishes ? 0 : word;
    }
    return vanishes ? 0 : largest / kMiddle * kOffset;
  }
};

// Whether f16 can hold a key and a value. One that is too large, and not NaN, is reported.
__device__ inline bool both_fit(const HeadsArguments& a, float key_largest, float value_largest) {
  if ((key_largest >= kLargestCoded || value_largest >= kLargestCoded) && lane_index() == 0)
    atomicCAS(&a.status->overflowed_layer, 0, a.cache.layer + 1);
  return key_largest < kLargestCoded && value_largest < kLargestCoded;
}

// Tensor cores multiply masked values by zero, so a head that does not fit gets a value of zero and a key of
// NaN.
__device__ inline void store_codes(const EncodeArguments& a, const SharedHead& key, const SharedHead& value,
                                   int block, int slot, int head, bool fits) {
  const int bits = a.coded.bits, padded_dim = a.heads.cache.padded_dim;
  uint8_t* piece = coded_piece(a.heads.cache, bits, block, head, slot / kPiecePositions);
  auto* multipliers = reinterpret_cast<uint32_t*>(piece + 2 * piece_code_bytes(padded_dim, bits));
  __half* hot = a.coded.hot_blocks < 0 ? nullptr : cached_keys<__half>(a.coded.hot, block, head);
  const float2 largest{key.largest(), value.largest()};
  fits = both_fit(a.heads, largest.x, largest.y) && fits;
#pragma unroll
  for (int side = 0; side < 2; ++side) {
    const SharedHead& own = side == 0 ? key : value;
    const int index = side * kPiecePositions + slot % kPiecePositions;
    uint8_t* codes = piece + index * padded_dim * bits / 8;
    const float range = !fits ? 0 : side == 0 ? largest.x : largest.y;
    float multiplier = bits == 8 ? own.quantise<8>(codes, range) : own.quantise<4>(codes, range);
    if (!fits && side == 0) multiplier = NAN;
    if (lane_index() == 0) multipliers[index] = narrow_pair(multiplier, multiplier);
    for (int i = 2 * lane_index(); hot != nullptr && i < own.dim; i += 64) {
      *reinterpret_cast<uint32_t*>(hot + side * kBlockPositions * padded_dim +
                                   swizzled(slot, i, kBlockPositions)) =
          fits ? narrow_pair(own.data[i], own.data[i + 1]) : narrow_pair(multiplier, multiplier);
    }
  }
}

// The grid is [rows, heads / kCodingWarps].
__global__ __launch_bounds__(32 * kCodingWarps) void encode_heads(const __grid_constant__ EncodeArguments a,
                                                                  const int32_t* halted) {
  if (!begin_kernel(halted)) return;
  const HeadsArguments& heads = a.heads;
  const CodedView& coded = a.coded;
  const int row = blockIdx.x;
  int head = blockIdx.y * kCodingWarps + warp_index();
  const bool is_key = head >= heads.heads;
  if (is_key) head -= heads.heads;
  if (is_key && head >= heads.cache.kv_heads) return;
  if (a.fills_basis && coded.basis->firsts[row] == 0) return await_inputs();
  const HeadSource& source = is_key ? heads.keys : heads.queries;
  const RowPlace place = heads.places[row];
  float* memory =
      reinterpret_cast<float*>(aligned_shared_memory()) + warp_index() * kCodingArrays * coded.dim;
  const auto array = [&](int i) { return SharedHead{memory + i * coded.dim, heads.head_dim, coded.dim}; };
  const SharedHead own = array(0), value = array(1), spare = array(2);
  auto* factors = reinterpret_cast<float2*>(array(3).data);
  for (int pair = lane_index(); pair < source.pairs; pair += 32) {
    float cosine, sine;
    sincosf(place.position * source.frequencies[pair], &sine, &cosine);
    factors[pair] = {cosine * source.magnitude, sine * source.magnitude};
  }
  await_inputs();

  const float* input = source.input.data + int64_t{row} * source.input.stride + head * heads.head_dim;
  const float* values = heads.values.data + int64_t{row} * heads.values.stride + head * heads.head_dim;
  for (int first = lane_index(); first < coded.dim; first += 128) {
    float2 loaded[4];
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      const int i = first + 32 * j;
      loaded[j] = {i < own.length ? __ldcg(input + i) : 0, i < own.length && is_key ? __ldcg(values + i) : 0};
    }
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      if (first + 32 * j < coded.dim)
        own.data[first + 32 * j] = loaded[j].x, value.data[first + 32 * j] = loaded[j].y;
    }
  }
  __syncwarp();
  own.normalise(source.norm);
  own.rotate(source, factors);
  if (!is_key) {
    if (a.spreads_queries) own.spread(coded);
    float* output = heads.output.data + int64_t{row} * heads.output.stride + head * a.output_dim;
    for (int i = lane_index(); i < a.output_dim; i += 32) output[i] = own.data[i];
    return;
  }

  value.spread(coded);
  bool fits = true;
  if (coded.basis != nullptr) {
    const int padded_dim = heads.cache.padded_dim;
    __half* basis = basis_head(coded.basis->rows[place.first_block * kBlockPositions + place.position], coded,
                               padded_dim, head);
    fits = both_fit(heads, own.largest(), value.largest());
    if (a.fills_basis) {
      spare.assign([&](int i) { return turned(own.data, i, own.data[i], coded, -place.position); });
      fits = both_fit(heads, spare.largest(), 0) && fits;
      for (int i = lane_index(); i < coded.dim; i += 32) {
        basis[i] = __float2half_rn(fits ? spare.data[i] : 0);
        basis[padded_dim + i] = __float2half_rn(fits ? value.data[i] : 0);
      }
      return;
    }
    own.assign(
        [&](int i) { return own.data[i] - turned(basis, i, __half2float(basis[i]), coded, place.position); });
    value.assign([&](int i) { return value.data[i] - __half2float(basis[padded_dim + i]); });
  }
  own.spread(coded);
  store_codes(a, own, value, place.first_block + place.position / kBlockPositions,
              place.position % kBlockPositions, head, fits);
}

}  // namespace
}  // namespace isotone::cuda
