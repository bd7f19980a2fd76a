// Attention in f32 throughout, for exact work and for shapes that tensor cores do not take.
#pragma once

#include "backend/cuda/kernels/attention_task.cuh"

namespace isotone::cuda {
namespace {

// A warp a row and head; the grid is [rows, heads]. Each lane scores one key of 32, then sums its
// share of the output in place.
template <class Element>
__global__ void plain_attention(const __grid_constant__ AttentionArguments a, const int32_t* halted) {
  if (!begin_kernel(halted)) return;
  await_inputs();
  const RowPlace place = a.places[blockIdx.x];
  const int lane = lane_index();
  const float* query = a.queries.data + int64_t{blockIdx.x} * a.queries.stride + blockIdx.y * a.head_dim;
  float* output = a.output.data + int64_t{blockIdx.x} * a.output.stride + blockIdx.y * a.head_dim;
  const int begin = first_seen(a, place.position);
  const int last = Horizon(a, blockIdx.x).last_seen(place.position);
  float maximum = a.sinks != nullptr ? a.sinks[blockIdx.y] : -INFINITY;
  float total = a.sinks != nullptr ? 1 : 0;
  for (int first = begin / 32 * 32; first <= last; first += 32) {
    const Element* keys =
        cached_keys<Element>(a.cache, place.first_block + first / kBlockPositions, blockIdx.y / a.group);
    const Element* values = keys + kBlockPositions * a.cache.padded_dim;
    const auto at = [&](int key, int i) {
      return swizzled(first % kBlockPositions + key, i, kBlockPositions);
    };
    const int low = max(begin - first, 0);
    const int high = min(last - first, 31);
    float score = 0;
    for (int i = 0; i < a.head_dim; ++i) score = fmaf(query[i], static_cast<float>(keys[at(lane, i)]), score);
    score *= a.scale;
    if (a.soft_cap != 0) score = a.soft_cap * tanhf(score / a.soft_cap);
    if (lane < low || lane > high) score = -INFINITY;
    const float highest = fmaxf(maximum, lane_max(score));
    const float decay = expf(maximum - softmax_base(highest));
    const float weight = expf(score - softmax_base(highest));
    maximum = highest;
    total = fmaf(total, decay, lane_sum(weight));
    for (int i = lane; i - lane < a.head_dim; i += 32) {
      const bool inside = i < a.head_dim;
      float sum = inside && first > begin ? output[i] * decay : 0;
      for (int key = low; key <= high; ++key) {
        sum = fmaf(__shfl_sync(kAllLanes, weight, key), inside ? static_cast<float>(values[at(key, i)]) : 0,
                   sum);
      }
      if (inside) output[i] = first + 32 > last ? sum / total : sum;
    }
  }
}

}  // namespace
}  // namespace isotone::cuda
