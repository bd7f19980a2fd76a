// What heads.cuh does, for the stores that keep codes. A warp works on one head, in shared memory.
#pragma once

#include "backend/cuda/kernels/codes.cuh"

namespace isotone::cuda {
namespace {

// Attention reads f16, and multiplies codes by up to 16/15 of the largest element.
constexpr float kLargestCoded = 61400;

// A head, padded with zeros. Each function starts and ends with the warp in step. A decode step waits for
// every instruction of this kernel, and most heads take one turn of each loop, so none is unrolled.
struct SharedHead {
  float* data;
  int length;  // without the padding
  int dim;

  template <class Body>
  __device__ void for_each(Body body) const {
#pragma unroll 1
    for (int i = lane_index(); i < dim; i += 32) body(i);
    __syncwarp();
  }

  template <class Element>
  __device__ void assign(Element element) const {
    for_each([&](int i) { data[i] = element(i); });
  }

  __device__ void normalise(const Normaliser& norm) const {
    if (norm.scale == nullptr) return;
    float mean = 0, squares = 0;
    if (norm.centres) {
      for_each([&](int i) { mean += data[i]; });
      mean = lane_sum(mean) / length;
    }
    for_each([&](int i) { squares = i < length ? fmaf(data[i] - mean, data[i] - mean, squares) : squares; });
    const float gain = rsqrtf(lane_sum(squares) / length + norm.epsilon);
    assign([&](int i) {
      return i < length ? (data[i] - mean) * gain * norm.scale[i] + (norm.bias ? norm.bias[i] : 0) : 0;
    });
  }

  // `factors` has each pair's cosine and sine.
  __device__ void rotate(const HeadSource& source, const float2* factors) const {
#pragma unroll 1
    for (int pair = lane_index(); pair < source.pairs; pair += 32) {
      float& first = data[source.halves ? pair : 2 * pair];
      float& second = data[source.halves ? pair + source.pairs : 2 * pair + 1];
      const float2 x{first, second}, factor = factors[pair];
      first = x.x * factor.x - x.y * factor.y, second = x.x * factor.y + x.y * factor.x;
    }
    __syncwarp();
  }

  // Returns the largest magnitude afterwards, which is NaN if any element is.
  __device__ float spread(const CodedView& coded, bool spreads = true) const {
    const auto magnitude = [](float x) { return __float_as_int(x) & 0x7fffffff; };
    int largest = 0;
#pragma unroll 1
    for (int first = 0; first < dim; first += 128) {
      auto* quad = reinterpret_cast<float4*>(data + first) + lane_index();
      const bool inside = first + 4 * lane_index() < dim;
      float4 x = inside ? *quad : float4{};
      if (spreads) x = spread_quad(x, coded);
      if (inside) *quad = x;
      largest = max(largest, max(max(magnitude(x.x), magnitude(x.y)), max(magnitude(x.z), magnitude(x.w))));
    }
    __syncwarp();
    return __int_as_float(__reduce_max_sync(kAllLanes, largest));
  }

  __device__ float largest() const { return spread({}, /*spreads=*/false); }

  // Fills a position's words of each line. Returns what its centred codes are multiplied by.
  __device__ float quantise(uint8_t* piece, int position, float largest, int bits) const {
    const int fields = bits == 8 ? 2 : 4;
    const float offset = bits == 8 ? 128 : 8, middle = offset - 0.5F;
    const bool vanishes = !(largest >= 1e-30F);
    const float inverse = middle / largest;
#pragma unroll 1
    for (int line = lane_index() / 4; 8 * fields * line < dim; line += 8) {
      uint32_t word = 0;
#pragma unroll
      for (int field = 0; field < 4; ++field) {
        const int column = 8 * (fields * line + field) + lane_index() % 4 * 2;
        const float2 x = *reinterpret_cast<const float2*>(data + min(column, dim - 2));
        const uint32_t pair = static_cast<uint32_t>(x.x * inverse + offset) |
                              static_cast<uint32_t>(x.y * inverse + offset) << 16;
        word |= field < fields && column < dim && !vanishes ? pair << field * bits : 0;
      }
      reinterpret_cast<uint32_t*>(piece + line_offset(line, position))[lane_index() % 4] = word;
    }
    return vanishes ? 0 : largest * (offset / middle);
  }
};

// Where one head of one position goes.
struct HeadPlace {
  int slot = 0;             // in its block
  uint8_t* keys = nullptr;  // the piece that has it
  __half* hot = nullptr;    // the block's keys

  __device__ static HeadPlace of(const EncodeArguments& a, const RowPlace& place, int head) {
    const int block = place.first_block + place.position / kBlockPositions,
              slot = place.position % kBlockPositions;
    return {slot, coded_piece(a.heads.cache, a.coded.bits, block, head, 0, slot / kPiecePositions),
            a.coded.hot_blocks < 0 ? nullptr : cached_keys<__half>(a.coded.hot, block, head)};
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
                                   const HeadPlace& to, float2 largest, bool fits) {
  const int bits = a.coded.bits, padded_dim = a.heads.cache.padded_dim;
  const int position = to.slot % kPiecePositions;
  fits = both_fit(a.heads, largest.x, largest.y) && fits;
#pragma unroll
  for (int side = 0; side < 2; ++side) {
    const SharedHead& own = side == 0 ? key : value;
    uint8_t* piece = to.keys + side * kBlockPieces * piece_bytes(padded_dim, bits);
    const float range = !fits ? 0 : side == 0 ? largest.x : largest.y;
    float multiplier = own.quantise(piece, position, range, bits);
    if (!fits && side == 0) multiplier = NAN;
    if (lane_index() == 0)
      reinterpret_cast<__half*>(piece + piece_code_bytes(padded_dim, bits))[position] =
          __float2half_rn(multiplier);
#pragma unroll 1
    for (int i = 2 * lane_index(); to.hot != nullptr && i < own.dim; i += 64) {
      *reinterpret_cast<uint32_t*>(to.hot + side * kBlockPositions * padded_dim +
                                   swizzled(to.slot, i, kBlockPositions)) =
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
#pragma unroll 1
  for (int pair = lane_index(); pair < source.pairs; pair += 32) {
    float cosine, sine;
    sincosf(place.position * source.frequencies[pair], &sine, &cosine);
    factors[pair] = {cosine * source.magnitude, sine * source.magnitude};
  }
  const HeadPlace to = is_key ? HeadPlace::of(a, place, head) : HeadPlace();
  await_inputs();

  const float* input = source.input.data + int64_t{row} * source.input.stride + head * heads.head_dim;
  const float* values = heads.values.data + int64_t{row} * heads.values.stride + head * heads.head_dim;
#pragma unroll 1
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
    own.for_each([&](int i) {
      if (i < a.output_dim) output[i] = own.data[i];
    });
    return;
  }

  float value_largest = value.spread(coded);
  bool fits = true;
  if (coded.basis != nullptr) {
    const int padded_dim = heads.cache.padded_dim;
    __half* basis = basis_head(coded.basis->rows[place.first_block * kBlockPositions + place.position], coded,
                               padded_dim, head);
    fits = both_fit(heads, own.largest(), value_largest);
    if (a.fills_basis) {
      spare.assign([&](int i) { return turned(own.data, i, own.data[i], coded, -place.position); });
      fits = both_fit(heads, spare.largest(), 0) && fits;
      own.for_each([&](int i) {
        basis[i] = __float2half_rn(fits ? spare.data[i] : 0);
        basis[padded_dim + i] = __float2half_rn(fits ? value.data[i] : 0);
      });
      return;
    }
    own.assign(
        [&](int i) { return own.data[i] - turned(basis, i, __half2float(basis[i]), coded, place.position); });
    value.assign([&](int i) { return value.data[i] - __half2float(basis[padded_dim + i]); });
    value_largest = value.largest();
  }
  store_codes(a, own, value, to, {own.spread(coded), value_largest}, fits);
}

}  // namespace
}  // namespace isotone::cuda
