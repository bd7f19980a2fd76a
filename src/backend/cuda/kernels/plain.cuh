// Products in f32 throughout, for exact work.
#pragma once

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

}  // namespace
}  // namespace isotone::cuda
