#include "engine/load/expert_settings.h"

#include <nlohmann/json.hpp>
#include <set>

#include "base/fail.h"
#include "base/json.h"
#include "program/expert_control.h"

namespace isotone {
namespace {

constexpr size_t kLongestQuote = 80;

std::vector<ExpertLayer> describe_layers(const Program& program) {
  std::vector<ExpertLayer> layers;
  for (const Operation& operation : program.operations) {
    const auto* op = std::get_if<Experts>(&operation.action);
    if (op == nullptr) continue;
    ExpertLayer layer{.experts = static_cast<int>(op->experts.size())};
    for (const WeightId weight : {op->experts[0].gate, op->experts[0].up, op->experts[0].down})
      layer.expert_bytes += program.weights[weight].matrix.bytes();
    layers.push_back(layer);
  }
  return layers;
}

int read_index(const Json& value, int count, std::string_view what) {
  if (value.is_number_unsigned() && value.get<uint64_t>() < static_cast<uint64_t>(count))
    return value.get<int>();
  fail_usage("moe.cache.pinned: {} is not one of the model's {}, which go from 0 to {}",
             value.dump(-1, ' ', true).substr(0, kLongestQuote), what, count - 1);
}

int64_t total_bytes(const std::vector<ExpertLayer>& layers) {
  int64_t bytes = 0;
  for (const ExpertLayer& layer : layers) bytes += layer.experts * layer.expert_bytes;
  return bytes;
}

// A cache that is full from the start, and has room for every expert.
class ResidentExperts final : public ExpertControl {
 public:
  explicit ResidentExperts(const std::vector<ExpertLayer>& layers)
      : ExpertControl(layers, {.expert_bytes = total_bytes(layers)}, /*step_bytes=*/0) {
    for (ExpertKey key; key.layer < std::ssize(layers); ++key.layer) {
      for (key.expert = 0; key.expert < layers[key.layer].experts; ++key.expert) insert(key);
    }
  }

 private:
  void start_load(ExpertKey /*key*/) override {}
  void finish_load(ExpertKey /*key*/) override {}
  void drop(ExpertKey /*key*/) override {}
  void fit(int64_t /*bytes*/) override {}
};

}  // namespace

ExpertPolicy expert_policy_of(const Settings& settings) {
  return settings.expert_policy == "lru" ? ExpertPolicy::lru : ExpertPolicy::frequency;
}

std::vector<ExpertKey> pinned_experts(const Settings& settings, const Program& program) {
  const std::vector<ExpertLayer> layers = describe_layers(program);
  if (layers.empty()) return {};
  const auto count = static_cast<int>(layers.size());
  std::set<ExpertKey> keys;
  for (const Json& entry : parse_json(settings.pinned_experts.text, "moe.cache.pinned")) {
    if (entry.is_number()) {
      for (int layer = 0; layer < count; ++layer)
        keys.insert({layer, read_index(entry, layers[layer].experts, "experts")});
    } else if (entry.is_array() && entry.size() == 2) {
      const int layer = read_index(entry[0], count, "layers of experts");
      keys.insert({layer, read_index(entry[1], layers[layer].experts, "experts")});
    } else {
      fail_usage("moe.cache.pinned: each entry must be an expert's number or [layer, expert], not {}",
                 entry.dump(-1, ' ', true).substr(0, kLongestQuote));
    }
  }
  return {keys.begin(), keys.end()};
}

ExpertSetup::ExpertSetup(const Program& program, const Settings& settings, const Warn& warn)
    : layers_(describe_layers(program)), pinned_(pinned_experts(settings, program)) {
  const Settings defaults;
  if (layers_.empty() && (settings.expert_cache_bytes || settings.expert_policy != defaults.expert_policy ||
                          settings.pinned_experts.text != defaults.pinned_experts.text)) {
    warn("moe.cache has no effect on a model without experts");
  }
}

std::shared_ptr<ExpertControl> ExpertSetup::apply(Executor& executor) const {
  if (layers_.empty()) return nullptr;
  ExpertControl* cache = executor.expert_cache();
  std::shared_ptr<ExpertControl> resident =
      cache == nullptr ? std::make_shared<ResidentExperts>(layers_) : nullptr;
  (cache == nullptr ? *resident : *cache).pin(pinned_);
  return resident;
}

}  // namespace isotone
