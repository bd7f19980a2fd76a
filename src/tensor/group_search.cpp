#include "tensor/group_search.h"

#include <algorithm>

#include "tensor/dtype.h"

namespace isotone {
namespace {

using Floats = GroupFloats;
using Ints = int32_t __attribute__((vector_size(sizeof(Floats))));

// Both give `b` where `a` is NaN, so a clamped value is always safe to convert to an integer.
Floats lesser(Floats a, Floats b) { return a < b ? a : b; }
Floats greater(Floats a, Floats b) { return a > b ? a : b; }

Floats magnitude(Floats x) { return greater(-x, x); }

Floats reciprocal(Floats x) { return magnitude(x) > 1e-20F ? 1.0F / x : Floats{}; }

// The sum has no bits left for a fraction, so the adder rounds it away.
Floats rounded(Floats x) { return (x + 0x1.8p23F) - 0x1.8p23F; }

// The nearest IQ4 level to each half-unit interval, counted up from the lowest level. The
// boundaries between levels are multiples of a half, so none falls inside an interval.
struct Iq4Table {
  static constexpr int kSize = 2 * (kIq4Levels[15] - kIq4Levels[0]) + 1;
  float levels[kSize]{};
  uint8_t codes[kSize]{};

  constexpr Iq4Table() {
    uint8_t code = 0;
    for (int i = 0; i < kSize; ++i) {
      if (code < 15 && i + 2 * kIq4Levels[0] >= kIq4Levels[code] + kIq4Levels[code + 1]) ++code;
      levels[i] = kIq4Levels[code];
      codes[i] = code;
    }
  }
};
constexpr Iq4Table kIq4Table;

}  // namespace

void GroupSearch::load(const Scheme& scheme, std::span<const float> values) {
  scheme_ = scheme;
  // Spare lanes repeat the last group.
  const auto start = [&](size_t lane) {
    return &values[std::min(lane * scheme.group, values.size() - scheme.group)];
  };
  const float* groups[kGroupLanes] = {start(0), start(1), start(2), start(3)};
  Floats least = {*groups[0], *groups[1], *groups[2], *groups[3]};
  Floats greatest = least;
  Floats magnitude_sum{};
  for (int i = 0; i < scheme.group; ++i) {
    const Floats x = values_[i] = Floats{groups[0][i], groups[1][i], groups[2][i], groups[3][i]};
    least = lesser(x, least);
    greatest = greater(x, greatest);
    magnitude_sum += magnitude(x);
  }
  // A multiple of the block's offset is never positive.
  least_ = scheme.multiples.highest > 0 ? lesser(least, Floats{}) : least;
  greatest_ = greatest;
  magnitude_sum_ = magnitude_sum;
  if (scheme.trials.count == 0) return;

  // Large weights matter more to a model than their share of the squared error says.
  const Floats per_mean = reciprocal(magnitude_sum) * static_cast<float>(scheme.group);
  Floats weight_sum{};
  Floats weighted_value_sum{};
  for (int i = 0; i < scheme.group; ++i) {
    weights_[i] = 1.0F + magnitude(values_[i]) * per_mean;
    weight_sum += weights_[i];
    weighted_value_sum += weights_[i] * values_[i];
  }
  weight_sum_ = weight_sum;
  weighted_value_sum_ = weighted_value_sum;
}

// The fit whose levels just span each group, overshot, and moved by `shift` levels if it has an offset.
GroupFit GroupSearch::spanning(float overshoot, float shift) const {
  if (!has_offset()) {
    // The lowest level is the furthest from zero, so it goes to the value that is.
    const Floats extreme = -least_ > greatest_ ? least_ : greatest_;
    return {.scale = extreme / (static_cast<float>(scheme_.levels.lowest) - overshoot)};
  }
  const Floats scale = (greatest_ - least_) / (static_cast<float>(scheme_.levels.highest) + overshoot);
  return {scale, least_ + scale * (overshoot / 2 + shift)};
}

// Calls visit(i, level) with the nearest level to each value.
template <class Visit>
void GroupSearch::visit_levels(const GroupFit& fit, const Visit& visit) const {
  const int count = scheme_.group;
  const Floats offset = fit.offset;
  const Floats per_scale = reciprocal(fit.scale);
  const Floats lowest = Floats{} + static_cast<float>(scheme_.levels.lowest);
  const Floats highest = Floats{} + static_cast<float>(scheme_.levels.highest);
  const auto position = [&](int i) {
    return lesser(greater((values_[i] - offset) * per_scale, lowest), highest);
  };
  if (!scheme_.iq4) {
    for (int i = 0; i < count; ++i) visit(i, rounded(position(i)));
    return;
  }
  for (int i = 0; i < count; ++i) {
    const Ints at = __builtin_convertvector((position(i) - lowest) * 2.0F, Ints);
    const float* levels = kIq4Table.levels;
    visit(i, Floats{levels[at[0]], levels[at[1]], levels[at[2]], levels[at[3]]});
  }
}

// The least-squares fit for the levels that `start` assigns.
GroupSearch::Candidate GroupSearch::refit(const GroupFit& start) const {
  Floats level_sum{};
  Floats square_sum{};
  Floats product_sum{};
  visit_levels(start, [&](int i, Floats level) {
    const Floats weighted = weights_[i] * level;
    level_sum += weighted;
    square_sum += weighted * level;
    product_sum += weighted * values_[i];
  });
  const Floats proportional = product_sum * reciprocal(square_sum);
  if (!has_offset()) return {{.scale = proportional}, proportional * product_sum};

  const Floats mean_level = level_sum / weight_sum_;
  const Floats spread = square_sum - mean_level * level_sum;
  Floats scale = (product_sum - mean_level * weighted_value_sum_) * reciprocal(spread);
  Floats offset = weighted_value_sum_ / weight_sum_ - scale * mean_level;
  if (scheme_.multiples.highest > 0) {
    scale = offset > 0 ? proportional : scale;
    offset = lesser(offset, Floats{});
  }
  // Two distinct levels give a spread of at least a half, and one level determines no line.
  const Floats explained = scale * product_sum + offset * weighted_value_sum_;
  return {{scale, offset}, spread > 0.25F ? explained : Floats{}};
}

GroupFit GroupSearch::fit() const {
  Candidate best{spanning(0, 0), Floats{}};
  const auto consider = [&](const GroupFit& start) {
    const Candidate candidate = refit(start);
    const Ints better = candidate.explained > best.explained;
    best.fit.scale = better ? candidate.fit.scale : best.fit.scale;
    best.fit.offset = better ? candidate.fit.offset : best.fit.offset;
    best.explained = better ? candidate.explained : best.explained;
  };
  const Trials& trials = scheme_.trials;
  for (int trial = 0; trial < trials.count; ++trial) {
    consider(spanning(trials.first + trials.step * static_cast<float>(trial),
                      0.25F * static_cast<float>(trial % 3 - 1)));
  }
  if (trials.count > 0) consider(best.fit);
  return best.fit;
}

GroupFloats GroupSearch::error(const GroupFit& fit) const {
  Floats sum{};
  visit_levels(fit, [&](int i, Floats level) {
    const Floats difference = fit.scale * level + fit.offset - values_[i];
    sum += weights_[i] * difference * difference;
  });
  return sum;
}

void GroupSearch::write_codes(const GroupFit& fit, uint8_t* codes) const {
  std::array<Ints, 32> levels;
  visit_levels(fit, [&](int i, Floats level) { levels[i] = __builtin_convertvector(level, Ints); });
  const Scheme scheme = scheme_;
  for (int lane = 0; lane < kGroupLanes; ++lane, codes += scheme.group) {
    for (int i = 0; i < scheme.group; ++i) {
      const int above_lowest = levels[i][lane] - scheme.levels.lowest;
      codes[i] = scheme.iq4 ? kIq4Table.codes[2 * above_lowest] : above_lowest;
    }
  }
}

}  // namespace isotone
