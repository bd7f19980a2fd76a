#include "engine/draft/step_costs.h"

#include <algorithm>
#include <bit>

namespace isotone {
namespace {

constexpr int kLeastSamples = 3;  // a GPU's first two steps of a shape are slow
constexpr int64_t kMemorySteps = 512;
constexpr size_t kNeighbours = 7;

}  // namespace

void Samples::add(double value, int64_t time) {
  if (time - time_ > kMemorySteps) count_ = 0;
  time_ = time;
  values_[count_++ % values_.size()] = value;
  const int64_t held = std::min(count_, std::ssize(values_));
  auto sorted = values_;
  const auto chosen = sorted.begin() + std::max<int64_t>(held - 2, 0) / 2;
  std::nth_element(sorted.begin(), chosen, sorted.begin() + held);
  typical_ = *chosen;
}

std::optional<double> Samples::typical(int64_t time) const {
  if (count_ < kLeastSamples || time - time_ > kMemorySteps) return std::nullopt;
  return typical_;
}

StepCosts::Curve& StepCosts::curve(int sequences) {
  const auto [entry, is_new] = curves_.try_emplace(static_cast<int>(std::bit_ceil<unsigned>(sequences)));
  if (is_new) fit(entry->second, sequences);
  return entry->second;
}

// Straight lines join the measured points. Beyond the last the guess is hopeful, so that it gets tried.
void StepCosts::fit(Curve& curve, int sequences) const {
  int last = 0;
  curve.relative[0] = 1;
  const auto draw_line = [&](int end, double slope) {
    for (; last < end; ++last) curve.relative[last + 1] = curve.relative[last] + slope;
  };
  for (int drafted = 1; drafted <= kMostDrafted; ++drafted) {
    if (const std::optional<double> cost = curve.samples[drafted].typical(steps_))
      draw_line(drafted, (std::max(*cost, 1.0) - curve.relative[last]) / (drafted - last));
  }
  const double assumed = row_cost_ / (1 + row_cost_ * (sequences - 1));
  draw_line(kMostDrafted, last == 0 ? assumed : std::min(assumed, (curve.relative[last] - 1) / last));
}

// The time of a plain step, as the recent steps imply it, but for those with `left_out` rows. 0 without any.
double StepCosts::level(const Curve& curve, int left_out) const {
  std::array<double, kNeighbours> times{};
  size_t count = 0;
  // Drafted steps alone agree with any multiple of the true costs, so a measurement prefers plain ones.
  const bool plain_only =
      left_out > 0 && std::ranges::any_of(recent_, [](const Timed& step) { return step.drafted == 0; });
  for (const Timed& step : recent_) {
    if (plain_only ? step.drafted == 0 : step.drafted != left_out)
      times[count++] = step.ms / curve.relative[step.drafted];
  }
  const size_t middle = (std::max<size_t>(count, 1) - 1) / 2;
  std::nth_element(times.begin(), times.begin() + middle, times.begin() + count);
  return times[middle];
}

void StepCosts::record(int sequences, int drafted, double ms) {
  ++steps_;
  if (sequences != sequences_) interrupt();
  sequences_ = sequences;
  Curve& own = curve(sequences);
  own.since_plain = drafted == 0 ? 0 : own.since_plain + 1;
  if (const double plain = drafted > 0 ? level(own, drafted) : 0; plain > 0)
    own.samples[drafted].add(ms / plain, steps_);
  fit(own, sequences);
  if (recent_.size() == kNeighbours) recent_.pop_front();
  recent_.push_back({drafted, ms});
  plain_ms_ = level(own, -1);
}

}  // namespace isotone
