// Training kernels that work along one row: softmax, derivatives and the optimiser's step.
#pragma once

#include "backend/cpu/kernels/rowwise.h"
#include "backend/cpu/training_kernels.h"

namespace isotone::cpu {
namespace {

// The total of term(i, how many are left) over a row's vectors. Lanes beyond the row are left out.
template <class Term>
ISOTONE_INLINE float row_total(int count, Term term) {
  Floats sums[kSumVectors] = {};
  for (int first = 0; first < count; first += kSumLanes) {
    ISOTONE_UNROLL
    for (int v = 0; v < kSumVectors; ++v) {
      const int i = lesser(first + v * kLanes, count);
      sums[v] += lane_numbers() < count - i ? term(i, count - i) : Floats{};
    }
  }
  return total_of(sums);
}

inline SoftmaxSum softmax(float* scores, int count, const float* sink) {
  // What is less likely than 2^-60 becomes zero, so that no later product meets a slow subnormal number.
  const auto power = [](Floats x) { return x * kLog2E < -60 ? Floats{} : exp2(x * kLog2E); };
  Floats peaks = splat(sink == nullptr ? -kInfinity : *sink);
  for (int i = 0; i < count; i += kLanes) {
    peaks = lane_numbers() < count - i ? max(peaks, load_up_to(scores + i, count - i)) : peaks;
  }
  const float highest = max_lane(peaks);
  float total = row_total(count, [&](int i, int left) {
    const Floats weights = power(load_up_to(scores + i, left) - highest);
    store_up_to(scores + i, left, weights);
    return weights;
  });
  if (sink != nullptr) total += power(splat(*sink - highest))[0];
  scale(scores, 1 / total, 0, count, scores);
  return {.highest = highest, .total = total};
}

inline void softmax_gradient(const float* probabilities, float* gradient, int count) {
  const float mean = row_total(count, [&](int i, int left) {
    return load_up_to(probabilities + i, left) * load_up_to(gradient + i, left);
  });
  activate_with(gradient, probabilities, count, gradient, [mean](Floats x) { return x - mean; });
}

ISOTONE_INLINE Floats slope_of(Activation activation, Floats x) {
  switch (activation) {
    case Activation::silu: {
      const Floats gate = sigmoid(x);
      return gate * fma(x, 1.0F - gate, splat(1.0F));
    }
    case Activation::gelu_tanh: {
      constexpr float kSlope = 2 * 0.79788456F;
      const Floats gate = sigmoid(x * fma(x * x, splat(0.044715F * kSlope), splat(kSlope)));
      return fma(gate * (1.0F - gate) * x, fma(x * x, splat(3 * 0.044715F * kSlope), splat(kSlope)), gate);
    }
    case Activation::gelu_erf: {
      const Floats below = max(x, -x) < 1e-20F ? splat(0.5F) : gelu_erf(x) / x;
      return fma(x * 0.39894228F, exp2(x * x * (-0.5F * kLog2E)), below);
    }
    case Activation::relu:
      return x > 0 ? splat(1.0F) : Floats{};
    case Activation::sigmoid:
      return sigmoid(x) * (1.0F - sigmoid(x));
    case Activation::tanh:
      return 1.0F - tanh(x) * tanh(x);
    case Activation::identity:
      break;
  }
  return splat(1.0F);
}

inline void activation_gradient(Activation activation, const float* input, const float* factor,
                                const float* gradient, int count, float* sums) {
  for (int i = 0; i < count; i += kLanes) {
    const int left = count - i;
    Floats slope = slope_of(activation, load_up_to(input + i, left));
    if (factor != nullptr) slope *= load_up_to(factor + i, left);
    store_up_to(sums + i, left, fma(slope, load_up_to(gradient + i, left), load_up_to(sums + i, left)));
  }
}

inline void norm_gradient(const Norm& norm, const float* input, const float* scale, const float* gradient,
                          int count, float* sums) {
  const auto mean_over = [count](auto term) { return row_total(count, term) / static_cast<float>(count); };
  const bool centres = norm.kind == Norm::Kind::layer;
  const float mean = centres ? mean_over([&](int i, int left) { return load_up_to(input + i, left); }) : 0;
  const auto centred = [&](int i, int left) { return load_up_to(input + i, left) - mean; };
  const auto scaled = [&](int i, int left) {
    return load_up_to(gradient + i, left) * load_up_to(scale + i, left);
  };
  const float variance =
      mean_over([&](int i, int left) { return centred(i, left) * centred(i, left); }) + norm.epsilon;
  const float along =
      mean_over([&](int i, int left) { return scaled(i, left) * centred(i, left); }) / variance;
  const float shift = centres ? mean_over(scaled) : 0;
  const Floats inverse = splat(1 / __builtin_sqrtf(variance));
  for (int i = 0; i < count; i += kLanes) {
    const int left = count - i;
    store_up_to(sums + i, left,
                fma(scaled(i, left) - shift - centred(i, left) * along, inverse, load_up_to(sums + i, left)));
  }
}

ISOTONE_INLINE Floats square_root(Floats x) {
  float lanes[kLanes];
  store(lanes, x);
  for (float& lane : lanes) lane = __builtin_sqrtf(lane);
  return load<Floats>(lanes);
}

inline void adam(const AdamStep& given, const float* gradient, int count, float* first, float* second,
                 float* parameters) {
  const AdamStep step = given;
  for (int i = 0; i < count; i += kLanes) {
    const int left = count - i;
    const Floats slope = load_up_to(gradient + i, left) * step.gradient_scale;
    const Floats mean =
        fma(load_up_to(first + i, left), splat(step.first_decay), slope * (1 - step.first_decay));
    const Floats square =
        fma(load_up_to(second + i, left), splat(step.second_decay), slope * slope * (1 - step.second_decay));
    const Floats change =
        mean * step.rate / fma(square_root(square), splat(step.second_scale), splat(step.epsilon));
    store_up_to(first + i, left, mean);
    store_up_to(second + i, left, square);
    store_up_to(parameters + i, left, fma(load_up_to(parameters + i, left), splat(step.keep), -change));
  }
}

}  // namespace
}  // namespace isotone::cpu
