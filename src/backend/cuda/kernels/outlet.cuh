// What follows a matrix product: scales, bias, gate and residual.
#pragma once

#include "backend/cuda/kernels/arguments.h"
#include "backend/cuda/kernels/primitives.cuh"

namespace isotone::cuda {
namespace {

__device__ __noinline__ float activate_rarely(Activation activation, float x) {
  if (activation == Activation::gelu_erf) return 0.5F * x * (1 + erff(x * 0.70710678F));
  return x < 0 ? 0 : x;
}

__device__ inline float activate(Activation activation, float x) {
  if (activation != Activation::silu && activation != Activation::gelu_tanh) return activate_rarely(activation, x);
  // Both are x times a logistic function, since (1 + tanh(y)) / 2 = 1 / (1 + exp(-2y)).
  const float slope = activation == Activation::silu ? -1.44269504F : fmaf(x * x, -0.10294324F, -2.30220819F);
  return __fdividef(x, 1 + power_of_two(x * slope));
}

// Finishes the lane's two rows of one panel, for any row of the step.
class Outlet {
 public:
  __device__ Outlet(const Product& product, const ProductPart& part, int panel) : product_(product), part_(part) {
    const int row = panel * kPanelRows + lane_index() / 4 * 2;
    column_ = product.gated ? row / 2 : row;
    scales_ = *reinterpret_cast<const float2*>(part.weights.row_scales + row);
    bias_ = part.bias && column_ < part.output.width ? *reinterpret_cast<const float2*>(part.bias + row) : float2{};
  }

  // Apart from store(), so that many can be in flight together.
  __device__ float2 load_residual(int row) const {
    return part_.residual && holds(row) ? __ldcg(reinterpret_cast<const float2*>(part_.residual + offset(row))) : float2{};
  }

  __device__ void store(int row, float even, float odd, float row_scale, float2 residual) const {
    if (!holds(row)) return;
    even = even * scales_.x * row_scale;
    odd = odd * scales_.y * row_scale;
    float* output = part_.output.data + offset(row);
    if (product_.gated) {
      *output = activate(product_.activation, even) * odd;
    } else {
      *reinterpret_cast<float2*>(output) = {even + bias_.x + residual.x, odd + bias_.y + residual.y};
    }
  }

 private:
  __device__ bool holds(int row) const { return row < product_.rows && column_ < part_.output.width; }
  __device__ int64_t offset(int row) const { return int64_t{row} * part_.output.stride + column_; }

  const Product& product_;
  const ProductPart& part_;
  int column_;
  float2 scales_;
  float2 bias_;
};

// Finds the part that holds unit `index` of the product, and makes `index` relative to it.
template <int kUnitPanels>
__device__ inline const ProductPart& find_part(const Product& product, int& index) {
  int part = 0;
#pragma unroll
  for (int i = 0; i < kMaxParts - 1; ++i) {
    const int units = (product.parts[i].weights.panels + kUnitPanels - 1) / kUnitPanels;
    if (part == i && index >= units) index -= units, ++part;
  }
  return product.parts[part];
}

}  // namespace
}  // namespace isotone::cuda
