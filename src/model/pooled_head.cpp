#include "model/pooled_head.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <span>
#include <utility>

namespace isotone {
namespace {

// Several sums side by side, which the compiler turns into vectors without reordering any.
double dot(std::span<const float> a, std::span<const float> b) {
  constexpr size_t kLanes = 8;
  std::array<double, kLanes> sums{};
  size_t at = 0;
  for (; at + kLanes <= a.size(); at += kLanes) {
    for (size_t lane = 0; lane < kLanes; ++lane)
      sums[lane] += static_cast<double>(a[at + lane]) * b[at + lane];
  }
  for (; at < a.size(); ++at) sums[0] += static_cast<double>(a[at]) * b[at];
  return std::accumulate(sums.begin(), sums.end(), 0.0);
}

double activate(Activation activation, double value) {
  switch (activation) {
    case Activation::tanh:
      return std::tanh(value);
    case Activation::sigmoid:
      return 1 / (1 + std::exp(-value));
    case Activation::relu:
      return std::max(value, 0.0);
    default:
      return value;
  }
}

void scale_to_unit_length(std::vector<float>& vector) {
  constexpr double kShortest = 1e-12;
  const double length = std::max(std::sqrt(dot(vector, vector)), kShortest);
  for (float& value : vector) value = static_cast<float>(value / length);
}

}  // namespace

void PooledHead::add_product(const Matrix& weight, std::vector<float> bias, Activation activation) {
  width_ = static_cast<int>(weight.rows());
  bias.resize(width_);
  stages_.emplace_back(Product{weight.read_floats(0, weight.rows()), std::move(bias), activation});
  weight.release(0, weight.rows());
}

void PooledHead::add_unit_length() { stages_.emplace_back(UnitLength{}); }

void PooledHead::keep_first(int count) { width_ = std::min(width_, count); }

std::vector<float> PooledHead::apply(std::vector<float> vector) const {
  for (const auto& stage : stages_) {
    const auto* product = std::get_if<Product>(&stage);
    if (product == nullptr) {
      scale_to_unit_length(vector);
      continue;
    }
    std::vector<float> result(product->bias.size());
    for (size_t row = 0; row < result.size(); ++row) {
      const auto weights = std::span(product->weight).subspan(row * vector.size(), vector.size());
      result[row] =
          static_cast<float>(activate(product->activation, dot(weights, vector) + product->bias[row]));
    }
    vector = std::move(result);
  }
  vector.resize(width_);
  return vector;
}

}  // namespace isotone
