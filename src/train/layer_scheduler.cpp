#include "isotone/layer_scheduler.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "base/fail.h"
#include "train/tensors.h"

namespace isotone {
namespace {

constexpr float kUnseen = std::numeric_limits<float>::infinity();
constexpr int kLongestWait = 1 << 24;  // which a float still holds exactly

const std::vector<float>& saved(const NamedTensors& state, const std::string& name, size_t count) {
  const auto found = state.find(name);
  const auto is_valid = [&](float x) { return x >= 0 && (name == "scores" || x <= kLongestWait); };
  if (found == state.end() || found->second.values.size() != count ||
      !std::all_of(found->second.values.begin(), found->second.values.end(), is_valid)) {
    fail_usage("this is not the state of such a layer scheduler: it needs {} valid {}", count, name);
  }
  return found->second.values;
}

}  // namespace

std::optional<int> layer_in_name(std::string_view name) {
  while (!name.empty()) {
    const std::string_view part = name.substr(0, name.find('.'));
    int number = 0;
    const auto [end, error] = std::from_chars(part.data(), part.data() + part.size(), number);
    if (error == std::errc() && end == part.data() + part.size() && number >= 0) return number;
    name.remove_prefix(std::min(part.size() + 1, name.size()));
  }
  return std::nullopt;
}

LayerScheduler::LayerScheduler(const Options& options) : options_(options) {
  if (options.layers < 1 || options.max_active < 1 || options.probe_period < 1) {
    fail_usage("a layer scheduler's layers, max_active and probe_period must each be at least 1");
  }
  if (!(options.decay >= 0 && options.decay < 1)) {
    fail_usage("a layer scheduler's decay must be from 0 to under 1, not {}", options.decay);
  }
  reset();
}

std::vector<int> LayerScheduler::choose() {
  std::vector<int> layers(options_.layers);
  std::iota(layers.rbegin(), layers.rend(), 0);
  std::stable_sort(layers.begin(), layers.end(), [&](int a, int b) { return scores_[a] > scores_[b]; });
  const auto last = layers.begin() + std::min(options_.max_active, options_.layers) - 1;
  if (++since_probe_ >= options_.probe_period) {
    since_probe_ = 0;
    std::iter_swap(last,
                   std::max_element(last, layers.end(), [&](int a, int b) { return waits_[a] < waits_[b]; }));
  }
  layers.erase(last + 1, layers.end());
  std::sort(layers.begin(), layers.end());
  for (int& wait : waits_) wait = std::min(wait + 1, kLongestWait);
  for (const int layer : layers) waits_[layer] = 0;
  return layers;
}

void LayerScheduler::observe(const NamedTensors& gradients) {
  std::vector<std::pair<double, size_t>> sums(options_.layers);  // of squares, and how many
  for (const auto& [name, gradient] : gradients) {
    const std::optional<int> layer = layer_in_name(name);
    if (!layer) continue;
    if (*layer >= options_.layers)
      fail_usage("{} is beyond the scheduler's {} layers", name, options_.layers);
    sums[*layer].first += training::checked_sum_of_squares(name, gradient);
    sums[*layer].second += gradient.values.size();
  }
  for (int layer = 0; layer < options_.layers; ++layer) {
    const auto [squares, count] = sums[layer];
    if (count == 0) continue;
    const auto magnitude = static_cast<float>(std::sqrt(squares / static_cast<double>(count)));
    float& score = scores_[layer];
    score = score == kUnseen ? magnitude : options_.decay * score + (1 - options_.decay) * magnitude;
  }
}

void LayerScheduler::reset() {
  scores_.assign(options_.layers, kUnseen);
  waits_.assign(options_.layers, 0);
  since_probe_ = 0;
}

NamedTensors LayerScheduler::state() const {
  return {{"scores", {{options_.layers}, scores_}},
          {"waits", {{options_.layers}, std::vector<float>(waits_.begin(), waits_.end())}},
          {"since_probe", {{1}, {static_cast<float>(since_probe_)}}}};
}

void LayerScheduler::restore(const NamedTensors& state) {
  const std::vector<float>& scores = saved(state, "scores", scores_.size());
  const std::vector<float>& waits = saved(state, "waits", waits_.size());
  since_probe_ = static_cast<int>(saved(state, "since_probe", 1)[0]);
  scores_ = scores;
  waits_.assign(waits.begin(), waits.end());
}

}  // namespace isotone
