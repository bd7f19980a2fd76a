// What happens to each head between its projection and attention: its norm, its rotation and its
// way into the cache.
#pragma once

#include "backend/cuda/kernels/cached_keys.cuh"
#include "backend/cuda/kernels/primitives.cuh"

namespace isotone::cuda {
namespace {

// Elements `first` and `second` of each head, under a norm. The weights are read before the inputs are there,
// since they come from memory and not from the L2 cache.
class PairReader {
 public:
  __device__ PairReader(const Normaliser& norm, int first, int second)
      : norm_(norm), first_(first), second_(second) {
    if (norm.scale != nullptr) scales_ = as_stored(norm.scale);
    if (norm.bias != nullptr) bias_ = as_stored(norm.bias);
    asm volatile("" : "+f"(scales_.x), "+f"(scales_.y), "+f"(bias_.x), "+f"(bias_.y));
  }

  __device__ float2 as_stored(const float* head) const {
    return {__ldcg(head + first_), __ldcg(head + second_)};
  }

  // The whole warp calls this.
  __device__ float2 normalised(const float* head, int length) const {
    float2 pair = as_stored(head);
    if (norm_.scale == nullptr) return pair;
    const float mean = norm_.centres ? mean_of(head, length, [](float x, float sum) { return sum + x; }) : 0;
    const float variance =
        mean_of(head, length, [mean](float x, float sum) { return fmaf(x - mean, x - mean, sum); });
    const float gain = rsqrtf(variance + norm_.epsilon);
    pair = {(pair.x - mean) * gain * scales_.x, (pair.y - mean) * gain * scales_.y};
    return norm_.bias ? float2{pair.x + bias_.x, pair.y + bias_.y} : pair;
  }

 private:
  // Four at a time, so that their loads overlap.
  template <class Add>
  __device__ static float mean_of(const float* head, int length, Add add) {
    float sum = 0;
#pragma unroll 1
    for (int first = lane_index(); first < length; first += 128) {
      float found[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) found[i] = __ldcg(head + min(first + 32 * i, length - 1));
#pragma unroll
      for (int i = 0; i < 4; ++i) sum = first + 32 * i < length ? add(found[i], sum) : sum;
    }
    return lane_sum(sum) / length;
  }

  const Normaliser& norm_;
  int first_, second_;
  float2 scales_{}, bias_{};
};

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
  const PairReader reader(source.norm, first, second);
  await_inputs();

  const int offset = head * a.head_dim;
  const float2 value =
      is_key ? reader.as_stored(a.values.data + int64_t{row} * a.values.stride + offset) : float2{};
  float2 x = reader.normalised(source.input.data + int64_t{row} * source.input.stride + offset, a.head_dim);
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
