#include "backend/reference/arithmetic.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace isotone::reference {

double dot(const float* a, const float* b, int64_t length) {
  double sum = 0;
  for (int64_t i = 0; i < length; ++i) sum += static_cast<double>(a[i]) * b[i];
  return sum;
}

float activate(Activation activation, double x) {
  switch (activation) {
    case Activation::silu:
      return static_cast<float>(x / (1 + std::exp(-x)));
    case Activation::gelu_tanh:
      return static_cast<float>(
          x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))));
    case Activation::gelu_erf:
      return static_cast<float>(x / 2 * (1 + std::erf(x / std::numbers::sqrt2)));
    case Activation::relu:
      return static_cast<float>(std::max(x, 0.0));
    case Activation::sigmoid:
      return static_cast<float>(1 / (1 + std::exp(-x)));
    case Activation::tanh:
      return static_cast<float>(std::tanh(x));
    case Activation::identity:
      break;
  }
  return static_cast<float>(x);
}

double soft_capped(double x, double cap) { return cap == 0 ? x : cap * std::tanh(x / cap); }

float gate(const Experts& op, double gate, double up) {
  if (!op.clamped) return static_cast<float>(activate(op.activation, gate) * up);
  const double limit = op.clamped->limit;
  gate = std::min(gate, limit);
  return static_cast<float>(gate * activate(Activation::sigmoid, op.clamped->slope * gate) *
                            (std::clamp(up, -limit, limit) + 1));
}

void add_low_rank(const LowRank& low, float weight, const Row& input, Row& output) {
  if (low.rank == 0) return;
  Row narrow(low.rank);
  for (size_t r = 0; r < narrow.size(); ++r)
    narrow[r] = static_cast<float>(dot(&low.down[r * input.size()], input.data(), std::ssize(input)));
  for (size_t i = 0; i < output.size(); ++i)
    output[i] += static_cast<float>(dot(&low.up[i * low.rank], narrow.data(), low.rank) * low.scale * weight);
}

void attend(const Attention& op, const std::vector<const float*>& keys,
            const std::vector<const float*>& values, const float* sink, std::span<float> head) {
  std::vector<double> scores(keys.size());
  for (size_t i = 0; i < keys.size(); ++i)
    scores[i] = soft_capped(op.scale * dot(head.data(), keys[i], std::ssize(head)), op.soft_cap);
  const double highest = *std::max_element(scores.begin(), scores.end());
  double total = sink == nullptr ? 0 : std::exp(*sink - highest);
  std::vector<double> sums(head.size());
  for (size_t i = 0; i < keys.size(); ++i) {
    const double weight = std::exp(scores[i] - highest);
    total += weight;
    for (size_t j = 0; j < head.size(); ++j) sums[j] += weight * values[i][j];
  }
  for (size_t j = 0; j < head.size(); ++j) head[j] = static_cast<float>(sums[j] / total);
}

Row convolve(const Row& taps, const Row& input, Row& state) {
  state.insert(state.end(), input.begin(), input.end());
  Row output(input.size());
  for (size_t channel = 0; channel < input.size(); ++channel) {
    double sum = 0;
    for (size_t i = channel; i < taps.size(); i += input.size())
      sum += static_cast<double>(taps[i]) * state[i];
    output[channel] = static_cast<float>(sum);
  }
  state.erase(state.begin(), state.begin() + std::ssize(input));
  return output;
}

Row delta_step(const DeltaNet& op, const Row& input, const Row& decays, const Row& write_input, Row& state) {
  Row output;
  for (int head = 0; head < op.value_heads; ++head) {
    const int key_head =
        op.sharing == DeltaNet::Sharing::tiled ? head % op.key_heads : head / (op.value_heads / op.key_heads);
    const float* query = &input[key_head * op.key_dim];
    const float* key = query + op.key_heads * op.key_dim;
    const float* value = &input[2 * op.key_heads * op.key_dim + head * op.value_dim];
    const double query_scale = 1 / std::sqrt((dot(query, query, op.key_dim) + 1e-6) * op.key_dim);
    const double key_scale = 1 / std::sqrt(dot(key, key, op.key_dim) + 1e-6);
    for (int j = 0; j < op.value_dim; ++j) {
      float* column = &state[(head * op.value_dim + j) * op.key_dim];
      for (int i = 0; i < op.key_dim; ++i) column[i] *= decays[head];
      const double change = activate(Activation::sigmoid, write_input[head]) *
                            (value[j] - dot(column, key, op.key_dim) * key_scale);
      for (int i = 0; i < op.key_dim; ++i) column[i] += static_cast<float>(key[i] * key_scale * change);
      output.push_back(static_cast<float>(dot(column, query, op.key_dim) * query_scale));
    }
  }
  return output;
}

}  // namespace isotone::reference
