#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "engine/load/device.h"
#include "engine/load/runtime.h"
#include "engine/profile.h"
#include "isotone/tools.h"

namespace isotone {
namespace {

// Shows the values that are otherwise chosen only when they are needed.
std::vector<Setting> list_settings(Config config, const LoadedModel& model, const LoadedText& text) {
  const auto fill = [&](std::string_view key, const auto& value, std::string_view source) {
    config.set_default(key, fmt::format("{}", value), source);
  };
  fill("engine.device", choose_device(config.values(), model.program), "machine");
  fill("engine.threads", choose_threads(config.values()), "machine");
  fill("kvcache.maxSeqLen", std::min(model.context_length, kMaxContext), "model");
  fill("tokenizer.addBosToken", text.add_bos, "model");
  fill("tokenizer.addEosToken", text.add_eos, "model");
  fill("chatTemplate.enabled", !text.chat_templates.empty(), "model");
  std::vector<Setting> settings;
  for (const SettingSpec& spec : setting_specs()) {
    settings.push_back({.key = std::string(spec.key),
                        .value = config.value_text(spec),
                        .source = config.source_of(spec.key)});
  }
  return settings;
}

// Makes `entry`, the first expert's, stand for all `count`, the last of which has the name `last`.
void widen_to_experts(Description::Tensor& entry, std::string_view last, int64_t count) {
  const size_t index = std::mismatch(entry.name.begin(), entry.name.end(), last.begin(), last.end()).first -
                       entry.name.begin();
  if (count > 1) entry.name.replace(index, 1, fmt::format("{{0..{}}}", count - 1));
  entry.count = count;
  entry.bytes *= count;
}

std::vector<Description::Tensor> list_tensors(const Program& program) {
  std::vector<Description::Tensor> tensors;
  for (const Weight& weight : program.weights) {
    tensors.push_back({.name = weight.name,
                       .role = std::string(role_name(weight.role)),
                       .type = std::string(info(weight.matrix.type()).name),
                       .rows = weight.matrix.rows(),
                       .columns = weight.matrix.columns(),
                       .bytes = weight.matrix.bytes()});
  }
  for (const Operation& operation : program.operations) {
    const auto* layer = std::get_if<Experts>(&operation.action);
    if (layer == nullptr) continue;
    const std::vector<Expert>& experts = layer->experts;
    for (const auto part : {&Expert::gate, &Expert::up, &Expert::down, &Expert::gate_bias, &Expert::up_bias,
                            &Expert::down_bias}) {
      if (experts[0].*part == kNone) continue;
      widen_to_experts(tensors[experts[0].*part], program.weights[experts.back().*part].name,
                       std::ssize(experts));
      for (size_t i = 1; i < experts.size(); ++i) tensors[experts[i].*part].count = 0;
    }
  }
  std::erase_if(tensors, [](const Description::Tensor& tensor) { return tensor.count == 0; });
  return tensors;
}

}  // namespace

Description inspect(const std::string& name, const LoadOptions& load) {
  const Warn warn = warnings_of(load);
  Config config = read_config(load);
  const Settings& settings = config.values();
  // The tensors' headers are in the files that hold the weights.
  const std::shared_ptr<const Checkpoint> checkpoint =
      open_checkpoint(name, {.on_download = load.on_download});
  LoadedModel model = load_configured(*checkpoint, settings);
  for (const std::string& note : model.notes) warn(note);
  const LoadedText text = load_configured_text(*checkpoint, settings);
  add_model_defaults(config, text, warn);
  if (text.tokenizer_failed) warn(text.why_no_tokenizer);

  Description description{.summary = model.summary, .settings = list_settings(config, model, text)};
  description.summary.insert(description.summary.begin(), {"family", model.family});
  description.summary.emplace_back(
      "tokenizer", text.tokenizer ? fmt::format("{} tokens", text.tokenizer->size()) : "none");
  description.summary.emplace_back("chat template", text.chat_templates.empty() ? "no" : "yes");
  description.tensors = list_tensors(model.program);
  if (load.weights) {
    const Capacity capacity{.context = choose_context(model, settings, warn),
                            .may_shrink = !settings.context};
    description.kernels = list_kernels(*make_runtime(std::move(model), capacity, settings, warn).executor);
  }
  return description;
}

}  // namespace isotone
