// Kernels that work along one row: sums, activations, norms and rotation.
#pragma once

#include "backend/cpu/kernel_set.h"
#include "backend/cpu/kernels/math.h"

namespace isotone::cpu {
namespace {

inline void add(const float* left, const float* right, int count, float* output) {
  for (int i = 0; i < count; i += kLanes) {
    store_up_to(output + i, count - i, load_up_to(left + i, count - i) + load_up_to(right + i, count - i));
  }
}

inline void add_scaled(const float* input, float factor, int count, float* sums) {
  for (int i = 0; i < count; i += kLanes) {
    store_up_to(sums + i, count - i,
                fma(load_up_to(input + i, count - i), splat(factor), load_up_to(sums + i, count - i)));
  }
}

inline void add_products(const float* left, const float* right, int count, float* sums) {
  for (int i = 0; i < count; i += kLanes) {
    const int rest = count - i;
    store_up_to(sums + i, rest,
                fma(load_up_to(left + i, rest), load_up_to(right + i, rest), load_up_to(sums + i, rest)));
  }
}

// Abramowitz and Stegun, formula 7.1.26: erf within 1.5e-7.
ISOTONE_INLINE Floats gelu_erf(Floats x) {
  const Floats z = max(x, -x) * 0.70710678F;
  const Floats t = 1.0F / fma(z, splat(0.3275911F), splat(1.0F));
  Floats series = splat(1.061405429F);
  for (const float coefficient : {-1.453152027F, 1.421413741F, -0.284496736F, 0.254829592F}) {
    series = fma(series, t, splat(coefficient));
  }
  const Floats tail = series * t * exp2(z * z * -kLog2E) * 0.5F;
  return x * (x < 0 ? tail : 1.0F - tail);
}

template <class Function>
ISOTONE_INLINE void activate_with(const float* input, const float* factor, int count, float* output,
                                  Function function) {
  for (int i = 0; i < count; i += kLanes) {
    const Floats value = function(load_up_to(input + i, count - i));
    store_up_to(output + i, count - i, factor == nullptr ? value : value * load_up_to(factor + i, count - i));
  }
}

inline void activate(Activation activation, const float* input, const float* factor, int count,
                     float* output) {
  switch (activation) {
    case Activation::silu:
      return activate_with(input, factor, count, output,
                           [](Floats x) { return x / (1.0F + exp2(x * -kLog2E)); });
    case Activation::gelu_tanh:
      // (1 + tanh(y)) / 2 is the logistic function of 2y.
      return activate_with(input, factor, count, output, [](Floats x) {
        constexpr float kSlope = -2 * 0.79788456F * kLog2E;
        return x / (1.0F + exp2(x * fma(x * x, splat(0.044715F * kSlope), splat(kSlope))));
      });
    case Activation::gelu_erf:
      return activate_with(input, factor, count, output, [](Floats x) { return gelu_erf(x); });
    case Activation::relu:
      return activate_with(input, factor, count, output, [](Floats x) { return max(Floats{}, x); });
    case Activation::sigmoid:
      return activate_with(input, factor, count, output, [](Floats x) { return sigmoid(x); });
    case Activation::tanh:
      return activate_with(input, factor, count, output, [](Floats x) { return tanh(x); });
    case Activation::identity:
      return activate_with(input, factor, count, output, [](Floats x) { return x; });
  }
}

inline void scale(const float* input, float factor, float soft_cap, int count, float* output) {
  activate_with(input, nullptr, count, output, [=](Floats x) {
    return soft_cap == 0 ? x * factor : tanh(x * (factor / soft_cap)) * soft_cap;
  });
}

inline void clamped_gate(const ClampedGate& clamp, const float* gate, const float* up, int count,
                         float* output) {
  const Floats limit = splat(clamp.limit);
  for (int i = 0; i < count; i += kLanes) {
    const Floats x = min(limit, load_up_to(gate + i, count - i));
    const Floats factor = min(limit, max(-limit, load_up_to(up + i, count - i))) + 1.0F;
    store_up_to(output + i, count - i, x * sigmoid(x * clamp.slope) * factor);
  }
}

// The mean of a row, where step(sum, elements, how many are left) adds a vector's part.
template <class Step>
ISOTONE_INLINE float mean_of(const float* input, int count, Step step) {
  Floats sums[kSumVectors] = {};
  for (int first = 0; first < count; first += kSumLanes) {
    ISOTONE_UNROLL
    for (int v = 0; v < kSumVectors; ++v) {
      const int i = lesser(first + v * kLanes, count);
      sums[v] = step(sums[v], load_up_to(input + i, count - i), count - i);
    }
  }
  return total_of(sums) / static_cast<float>(count);
}

inline void normalise(const Norm& norm, const float* input, const float* scale, const float* bias, int count,
                      float* output) {
  const float mean = norm.kind == Norm::Kind::rms
                         ? 0
                         : mean_of(input, count, [](Floats sum, Floats x, int) { return sum + x; });
  const float variance = mean_of(input, count, [mean](Floats sum, Floats x, int left) {
    const Floats centred = lane_numbers() < left ? x - mean : Floats{};
    return fma(centred, centred, sum);
  });
  const float inverse = 1 / __builtin_sqrtf(variance + norm.epsilon);
  for (int i = 0; i < count; i += kLanes) {
    const Floats value =
        (load_up_to(input + i, count - i) - mean) * inverse * load_up_to(scale + i, count - i);
    store_up_to(output + i, count - i, bias == nullptr ? value : value + load_up_to(bias + i, count - i));
  }
}

ISOTONE_INLINE Floats swap_neighbours(Floats x) {
  using Pairs = uint64_t __attribute__((vector_size(sizeof(Floats))));
  return as<Floats>(as<Pairs>(x) << 32 | as<Pairs>(x) >> 32);
}

inline void rotate(const Rotation& rotation, const float* input, int heads, int head_dim, float* output) {
  const int rotated = 2 * rotation.pairs;
  const int run = rotation.adjacent ? rotated : rotation.pairs;
  for (int head = 0; head < heads; ++head, input += head_dim, output += head_dim) {
    for (int first = 0; first < rotated; first += run) {
      for (int i = first, left = run; left > 0; i += kLanes, left -= kLanes) {
        const Floats own = load_up_to(input + i, left);
        const Floats partner = rotation.adjacent ? swap_neighbours(own)
                                                 : load_up_to(input + (first == 0 ? i + run : i - run), left);
        store_up_to(
            output + i, left,
            fma(own, load_up_to(rotation.cosines + i, left), partner * load_up_to(rotation.sines + i, left)));
      }
    }
    for (int i = rotated; i < head_dim; ++i) output[i] = input[i];
  }
}

}  // namespace
}  // namespace isotone::cpu
