#include "model/rotary.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace isotone {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

// The positions that a pair takes to turn one radian, before scaling.
float positions_per_radian(const RotarySpec& spec, int pair) {
  const float exponent = static_cast<float>(2 * pair) / static_cast<float>(spec.dim);
  return static_cast<float>(std::pow(double{static_cast<float>(spec.theta)}, double{exponent}));
}

float frequency(const RotarySpec& spec, const LinearScaling& scaling, int pair) {
  return 1 / positions_per_radian(spec, pair) / static_cast<float>(scaling.factor);
}

float frequency(const RotarySpec& spec, const BandedScaling& scaling, int pair) {
  const float plain = 1 / positions_per_radian(spec, pair);
  const auto factor = static_cast<float>(scaling.factor);
  const float wavelength = 1 / plain * static_cast<float>(kTurn);
  const float turns = 1 / wavelength * static_cast<float>(scaling.original_context);
  if (turns <= scaling.low_turns) return plain / factor;
  if (turns >= scaling.high_turns) return plain;
  const float kept = (turns - static_cast<float>(scaling.low_turns)) /
                     static_cast<float>(scaling.high_turns - scaling.low_turns);
  return (1 - kept) * plain / factor + kept * plain;
}

float frequency(const RotarySpec& spec, const YarnScaling& scaling, int pair) {
  const auto pair_that_turns = [&](double turns) {
    return spec.dim * std::log(scaling.original_context / (turns * kTurn)) / (2 * std::log(spec.theta));
  };
  double first = pair_that_turns(scaling.beta_fast);
  double last = pair_that_turns(scaling.beta_slow);
  first = std::max(scaling.truncate ? std::floor(first) : first, 0.0);
  last = std::min(scaling.truncate ? std::ceil(last) : last, spec.dim - 1.0);
  const auto span = static_cast<float>(first == last ? 0.001 : last - first);
  const float kept =
      1 - std::clamp((static_cast<float>(pair) - static_cast<float>(first)) / span, 0.0F, 1.0F);
  const float period = positions_per_radian(spec, pair);
  return 1 / (static_cast<float>(scaling.factor) * period) * (1 - kept) + 1 / period * kept;
}

float frequency(const RotarySpec& spec, const ListedScaling& scaling, int pair) {
  return 1 / ((scaling.factors.empty() ? 1 : scaling.factors[pair]) * positions_per_radian(spec, pair));
}

}  // namespace

Rotary make_rotary(const RotarySpec& spec) {
  Rotary rotary{.pairing = spec.pairing};
  for (int pair = 0; pair < spec.dim / 2; ++pair) {
    rotary.frequencies.push_back(
        std::visit([&](const auto& scaling) { return frequency(spec, scaling, pair); }, spec.scaling));
  }
  std::fill(rotary.frequencies.end() - spec.still_pairs, rotary.frequencies.end(), 0.0F);
  if (const auto* listed = std::get_if<ListedScaling>(&spec.scaling)) {
    rotary.magnitude = static_cast<float>(listed->magnitude);
  }
  if (const auto* yarn = std::get_if<YarnScaling>(&spec.scaling)) {
    rotary.magnitude = static_cast<float>(yarn->magnitude);
  }
  return rotary;
}

}  // namespace isotone
