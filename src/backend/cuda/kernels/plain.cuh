// Products and attention in f32 throughout, for exact work and for shapes that tensor cores do not take.
#pragma once

#include "backend/cuda/kernels/attention_task.cuh"
#include "backend/cuda/kernels/outlet.cuh"
#include "backend/cuda/kernels/stored.cuh"

namespace isotone::cuda {
namespace {

// A warp an output column, for kPlainRows rows. The grid is [columns / blockDim.y, rows / kPlainRows].
__global__ void plain_matmul(const __grid_constant__ PlainMatmulArguments a, const int32_t* halted) {
  if (!begin_kernel(halted)) return;
  await_inputs();
  const int column = blockIdx.x * blockDim.y + threadIdx.y;
  const int first_row = blockIdx.y * kPlainRows;
  if (column >= a.output.width) return;
  const Layout layout = layout_of(a.weights.type);
  // Lane i gets the product with row i.
  const auto multiply = [&](const StoredMatrix& weights) {
    float sums[kPlainRows] = {};
    for (int k = lane_index(); k < weights.columns; k += 32) {
      const float weight = read_weight(weights, layout, column, k);
#pragma unroll
      for (int i = 0; i < kPlainRows; ++i) {
        if (first_row + i < a.rows)
          sums[i] = fmaf(weight, a.input.data[int64_t{first_row + i} * a.input.stride + k], sums[i]);
      }
    }
    float own = 0;
#pragma unroll
    for (int i = 0; i < kPlainRows; ++i) {
      const float sum = lane_sum(sums[i]);
      if (lane_index() == i) own = sum;
    }
    return own;
  };
  float result = multiply(a.weights);
  if (a.up.data != nullptr) result = activate(a.activation, result) * multiply(a.up);
  const int row = first_row + lane_index();
  if (lane_index() >= kPlainRows || row >= a.rows) return;
  const int64_t index = int64_t{row} * a.output.stride + column;
  if (a.bias != nullptr) result += a.bias[column];
  if (a.residual != nullptr) result += a.residual[index];
  a.output.data[index] = result;
}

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
  float maximum = -INFINITY;
  float total = 0;
  for (int first = begin / 32 * 32; first <= place.position; first += 32) {
    const Element* keys =
        cached_keys<Element>(a.cache, place.first_block + first / kBlockPositions, blockIdx.y / a.group);
    const Element* values = keys + kBlockPositions * a.cache.padded_dim;
    const auto at = [&](int key, int i) {
      return swizzled(first % kBlockPositions + key, i, kBlockPositions);
    };
    const int low = max(begin - first, 0);
    const int high = min(place.position - first, 31);
    float score = 0;
    for (int i = 0; i < a.head_dim; ++i) score = fmaf(query[i], static_cast<float>(keys[at(lane, i)]), score);
    score = lane >= low && lane <= high ? score * a.scale : -INFINITY;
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
      if (inside) output[i] = first + 32 > place.position ? sum / total : sum;
    }
  }
}

}  // namespace
}  // namespace isotone::cuda
