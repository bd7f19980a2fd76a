// What follows a matrix product: scales, bias, gate and residual.
#pragma once

#include <type_traits>

#include "backend/cuda/kernels/arguments.h"
#include "backend/cuda/kernels/primitives.cuh"

namespace isotone::cuda {
namespace {

__device__ inline float sigmoid(float x) {
  float logistic = 1 + power_of_two(x * -1.44269504F);
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(logistic));
  return logistic;
}

__device__ inline float silu(float x) { return x * sigmoid(x); }

__device__ __noinline__ float activate(Activation activation, float x) {
  switch (activation) {
    case Activation::silu:
      return silu(x);
    case Activation::gelu_tanh:
      // (1 + tanh(y)) / 2 = 1 / (1 + exp(-2y))
      return __fdividef(x, 1 + power_of_two(x * fmaf(x * x, -0.10294324F, -2.30220819F)));
    case Activation::gelu_erf:
      return 0.5F * x * (1 + erff(x * 0.70710678F));
    case Activation::sigmoid:
      return sigmoid(x);
    case Activation::tanh:
      return tanhf(x);
    case Activation::identity:
      return x;
    case Activation::relu:
      break;
  }
  return x < 0 ? 0 : x;
}

enum class Ending { sum, silu_gate, any_gate };

// Finishes the lane's two rows of one panel, which are one or two columns of the output.
struct Outlet {
  float2 scales;
  float2 bias;
  int column;
  bool inside;

  __device__ Outlet(const Product& product, const ProductPart& part, int panel) {
    const int row = panel * kPanelRows + lane_index() / 4 * 2;
    column = product.gated ? row / 2 : row;
    inside = column < part.output.width;
    scales = *reinterpret_cast<const float2*>(part.weights.row_scales + row);
    bias = part.bias && inside ? *reinterpret_cast<const float2*>(part.bias + row) : float2{};
  }

  __device__ int64_t offset(const ProductPart& part, int row) const {
    return int64_t{row} * part.output.stride + column;
  }

  template <Ending kEnding>
  __device__ void store(float* to, bool wanted, float even, float odd, float row_scale, float2 residual,
                        Activation activation) const {
    even = even * scales.x * row_scale;
    odd = odd * scales.y * row_scale;
    if constexpr (kEnding == Ending::sum) {
      const float2 sum{even + bias.x + residual.x, odd + bias.y + residual.y};
      if (wanted) *reinterpret_cast<float2*>(to) = sum;
    } else {
      const float gated = (kEnding == Ending::silu_gate ? silu(even) : activate(activation, even)) * odd;
      if (wanted) *to = gated;
    }
  }
};

template <Ending kEnding>
using EndingTag = std::integral_constant<Ending, kEnding>;

// Calls body(tag), where the tag's `value` is the product's ending, known at compile time.
template <class Body>
__device__ inline void with_ending(const Product& product, Body body) {
  if (!product.gated) return body(EndingTag<Ending::sum>());
  if (product.activation == Activation::silu) return body(EndingTag<Ending::silu_gate>());
  body(EndingTag<Ending::any_gate>());
}

// Zero if it is not wanted.
__device__ inline float4 load_quad(const float* from, bool wanted) {
  return wanted ? __ldcg(reinterpret_cast<const float4*>(from)) : float4{};
}

__device__ inline float2 load_pair(const float* from, bool wanted) {
  return wanted ? __ldcg(reinterpret_cast<const float2*>(from)) : float2{};
}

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
