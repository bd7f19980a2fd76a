#include "train/parameters.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "base/fail.h"
#include "formats/adapter/lora.h"
#include "text/json_string.h"
#include "train/random.h"
#include "train/tensors.h"

namespace isotone::training {
namespace {

std::string last_part(const AdapterModule& module) {
  return module.names[0].substr(module.names[0].rfind('.') + 1);
}

// What makes PEFT adapt it. A short name would also match the other models of a multimodal checkpoint.
std::string target_for(const AdapterModule& module, const std::vector<std::string>& wanted) {
  const std::string& name = module.names[0];
  if (name.find("language_model.") != std::string::npos) return name;
  const auto given = std::find_if(wanted.begin(), wanted.end(),
                                  [&](const std::string& target) { return module_matches(name, target); });
  return given == wanted.end() ? last_part(module) : *given;
}

// A family may know a projection both fused and alone; the first stands.
std::vector<const AdapterModule*> choose_modules(const std::vector<AdapterModule>& known,
                                                 const std::vector<std::string>& wanted) {
  std::set<std::string> unused(wanted.begin(), wanted.end());
  std::set<std::string> names;
  std::set<WeightId> taken;
  std::vector<const AdapterModule*> chosen;
  for (const AdapterModule& module : known) {
    names.insert(last_part(module));
    const auto matches = [&](const std::string& target) { return module_matches(module.names[0], target); };
    if (wanted.empty() ? module.layer < 0 : std::none_of(wanted.begin(), wanted.end(), matches)) continue;
    if (taken.contains(module.pieces[0].weight)) continue;
    std::erase_if(unused, matches);
    for (const AdapterModule::Piece& piece : module.pieces) taken.insert(piece.weight);
    chosen.push_back(&module);
  }
  if (!unused.empty()) {
    fail_usage("learning.targets: the model has no projection {}; it has {}", json_string(*unused.begin()),
               fmt::join(names, ", "));
  }
  if (chosen.empty()) fail_usage("this model cannot be trained: PEFT has no names for its projections");
  return chosen;
}

}  // namespace

Parameters::Parameters(const AdapterTargets& targets, const Settings& settings,
                       const std::optional<Adapter>& start) {
  const std::vector<AdapterModule> known = targets.peft_modules();
  if (start) {
    targets.bind(*start);
    config_ = start->config();
    tensors_ = start->tensors();
  } else {
    create(known, targets.base_name(), settings);
  }
  const Lora lora = read_lora(config_, tensors_, "the adapter");
  if (!lora.gguf_architecture.empty()) {
    fail_usage("{}: a GGUF adapter cannot be trained further; give one in PEFT's format", start->name());
  }
  std::map<const FloatTensor*, std::string> names;
  for (const auto& [name, tensor] : tensors_) names[&tensor] = name;
  for (const Lora::Module& module : lora.modules) {
    const auto place = std::find_if(known.begin(), known.end(), [&](const AdapterModule& other) {
      return std::find(other.names.begin(), other.names.end(), module.name) != other.names.end();
    });
    if (place != known.end())
      modules_.push_back({*place, names[module.down], names[module.up], module.scale});
  }
}

void Parameters::create(const std::vector<AdapterModule>& known, const std::string& base,
                        const Settings& settings) {
  const int64_t rank = settings.lora_rank;
  std::set<std::string> targets;
  Random random(settings.train_seed.value_or(0), 0);
  for (const AdapterModule* module : choose_modules(known, settings.lora_targets)) {
    targets.insert(json_string(target_for(*module, settings.lora_targets)));
    FloatTensor down{{rank, module->columns}, std::vector<float>(rank * module->columns)};
    // As PEFT draws them.
    const float bound = 1 / std::sqrt(static_cast<float>(module->columns));
    for (float& value : down.values) value = bound * random.uniform();
    const std::string name = "base_model.model." + module->names[0];
    tensors_[name + ".lora_A.weight"] = std::move(down);
    tensors_[name + ".lora_B.weight"] = {{module->rows, rank}, std::vector<float>(module->rows * rank)};
  }
  config_ = fmt::format(R"({{
  "peft_type": "LORA",
  "task_type": "CAUSAL_LM",
  "base_model_name_or_path": {},
  "r": {},
  "lora_alpha": {},
  "lora_dropout": 0.0,
  "bias": "none",
  "target_modules": [{}]
}}
)",
                        json_string(base), rank, settings.lora_alpha, fmt::join(targets, ", "));
}

int64_t Parameters::bytes() const {
  int64_t floats = 0;
  for (const auto& [name, tensor] : tensors_) floats += std::ssize(tensor.values);
  return byte_size(DType::f32, floats);
}

std::vector<int> Parameters::layers() const {
  std::set<int> layers;
  for (const Module& module : modules_) layers.insert(module.place.layer);
  return {layers.lower_bound(0), layers.end()};
}

NamedTensors Parameters::zero_gradients(const std::vector<int>& layers) const {
  NamedTensors gradients;
  for (const Module& module : modules_) {
    if (module.place.layer >= 0 && !std::binary_search(layers.begin(), layers.end(), module.place.layer))
      continue;
    gradients[module.down] = zeros_like(tensors_.at(module.down));
    gradients[module.up] = zeros_like(tensors_.at(module.up));
  }
  return gradients;
}

Corrections Parameters::corrections(size_t weights, NamedTensors& gradients) const {
  Corrections corrections(weights);
  for (const Module& module : modules_) {
    const FloatTensor& down = tensors_.at(module.down);
    const bool trained = gradients.contains(module.down);
    for (const AdapterModule::Piece& piece : module.place.pieces) {
      corrections[piece.weight] = {.rank = static_cast<int>(down.shape[0]),
                                   .scale = module.scale,
                                   .down = down.values.data(),
                                   .up = tensors_.at(module.up).values.data(),
                                   .rows = piece.rows,
                                   .down_gradient = trained ? gradients[module.down].values.data() : nullptr,
                                   .up_gradient = trained ? gradients[module.up].values.data() : nullptr};
    }
  }
  return corrections;
}

Corrections corrections_of(const BoundAdapter& adapter) {
  Corrections corrections;
  for (const LowRank& low : adapter.weights) {
    corrections.push_back(
        {.rank = low.rank, .scale = low.scale, .down = low.down.data(), .up = low.up.data()});
  }
  return corrections;
}

}  // namespace isotone::training
