// What happens to each head between its projection and attention: its norm, its rotation and its
// way into the cache.
#pragma once

#include "backend/cuda/kernels/cached_keys.cuh"
#include "backend/cuda/kernels/primitives.cuh"

namespace isotone::cuda {
namespace {

// Elements `first` and `second` of a head, normalised. The whole warp calls this.
__device__ inline float2 read_normalised(const float* head, int length, const Normaliser& norm, int first,
                                         int second) {
  float2 pair{__ldcg(head + first), __ldcg(head + second)};
  if (norm.scale == nullptr) return pair;
  float mean = 0;
  float squares = 0;
  if (norm.centres) {
    for (int i = lane_index(); i < length; i += 32) mean += __ldcg(head + i);
    mean = lane_sum(mean) / length;
  }
  for (int i = lane_index(); i < length; i += 32) {
    const float x = __ldcg(head + i) - mean;
    squares = fmaf(x, x, squares);
  }
  const float gain = rsqrtf(lane_sum(squares) / length + norm.epsilon);
  pair = {(pair.x - mean) * gain * norm.scale[first], (pair.y - mean) * gain * norm.scale[second]};
  return norm.bias ? float2{pair.x + norm.bias[first], pair.y + norm.bias[second]} : pair;
}

// Tensor cores multiply masked values by zero, so a value that is not finite would spoil every row
// that shares its block, now or later. It is stored as zero, and its key carries the NaN.
__device__ inline void store_narrow(const HeadsArguments& a, __half* key_at, float key, float value) {
  constexpr float kOverflow = 65520;
  if (fabsf(key) >= kOverflow || fabsf(value) >= kOverflow)
    atomicCAS(&a.status->overflowed_layer, 0, a.cache.layer + 1);
  const bool fits = fabsf(value) < kOverflow;
  key_at[0] = __float2half_rn(fits ? key : NAN);
  key_at[kBlockPositions * a.cache.padded_dim] = __float2half_rn(fits ? value : 0);
}

// A thread a pair of elements. The grid is [rows, heads / blockDim.y, pairs / 32].
__global__ void heads(const __grid_constant__ HeadsArguments a, const int32_t* halted) {
  if (!begin_kernel(halted)) return;
  const int row = blockIdx.x;
  int head = blockIdx.y * blockDim.y + threadIdx.y;
  if (head >= a.heads + a.cache.kv_heads) return;
  const bool is_key = head >= a.heads;
  if (is_key) head -= a.heads;
  const HeadSource& source = is_key ? a.keys : a.queries;
  const int pair = blockIdx.z * 32 + threadIdx.x;
  const bool rotates = pair < source.pairs;
  const bool halves = rotates && source.halves;
  const int first = min(halves ? pair : 2 * pair, a.head_dim - 1);
  const int second = min(halves ? pair + source.pairs : 2 * pair + 1, a.head_dim - 1);

  // A row after SelectOutputs has no place, but is then neither rotated nor stored.
  const RowPlace place = rotates || is_key ? a.places[row] : RowPlace{};
  float cosine = 0, sine = 0;
  if (rotates) sincosf(place.position * source.frequencies[pair], &sine, &cosine);
  const int block = place.first_block + place.position / kBlockPositions;
  void* keys = !is_key          ? nullptr
               : a.cache.is_f32 ? static_cast<void*>(cached_keys<float>(a.cache, block, head))
                                : cached_keys<__half>(a.cache, block, head);
  await_inputs();

  const int offset = head * a.head_dim;
  float2 value{};
  if (is_key)
    value = read_normalised(a.values.data + int64_t{row} * a.values.stride + offset, 0, {}, first, second);
  float2 x = read_normalised(source.input.data + int64_t{row} * source.input.stride + offset, a.head_dim,
                             source.norm, first, second);
  if (2 * pair >= a.head_dim) return;
  if (rotates) {
    cosine *= source.magnitude, sine *= source.magnitude;
    x = {x.x * cosine - x.y * sine, x.x * sine + x.y * cosine};
  }
  if (!is_key) {
    float* output = a.output.data + int64_t{row} * a.output.stride + offset;
    output[first] = x.x, output[second] = x.y;
    return;
  }
  const auto store = [&](int element, float key, float its_value) {
    const int64_t index = swizzled(place.position % kBlockPositions, element, kBlockPositions);
    if (!a.cache.is_f32) return store_narrow(a, static_cast<__half*>(keys) + index, key, its_value);
    static_cast<float*>(keys)[index] = key;
    static_cast<float*>(keys)[index + kBlockPositions * a.cache.padded_dim] = its_value;
  };
  store(first, x.x, value.x);
  store(second, x.y, value.y);
}

}  // namespace
}  // namespace isotone::cuda
