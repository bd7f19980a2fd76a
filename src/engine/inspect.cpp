#include <fmt/core.h>

#include <utility>

#include "engine/device.h"
#include "engine/loading.h"
#include "engine/profile.h"
#include "isotone/tools.h"

namespace isotone {
namespace {

// Shows the values that are otherwise chosen only when they are needed.
std::vector<Setting> list_settings(Config config, const LoadedModel& model, const LoadedText& text) {
  const auto fill = [&](std::string_view key, const auto& value, std::string_view source) {
    config.set_default(key, fmt::format("{}", value), source);
  };
  fill("engine.device", choose_device(config.values()), "machine");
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

}  // namespace

Description inspect(const std::string& name, const LoadOptions& load) {
  const Warn warn = warnings_of(load);
  Config config = read_config(load);
  const Settings& settings = config.values();
  // The tensors' headers are in the files that hold the weights.
  const std::shared_ptr<const Checkpoint> checkpoint =
      open_checkpoint(name, {.on_download = load.on_download});
  LoadedModel model = load_model(*checkpoint, {.quantize = settings.quantize});
  const LoadedText text = load_text(*checkpoint, {.add_space_prefix = settings.add_space_prefix});
  add_model_defaults(config, text, warn);
  if (text.tokenizer_failed) warn(text.why_no_tokenizer);

  Description description{.summary = model.summary, .settings = list_settings(config, model, text)};
  description.summary.insert(description.summary.begin(), {"family", model.family});
  description.summary.emplace_back(
      "tokenizer", text.tokenizer ? fmt::format("{} tokens", text.tokenizer->size()) : "none");
  description.summary.emplace_back("chat template", text.chat_templates.empty() ? "no" : "yes");
  for (const Weight& weight : model.program.weights) {
    description.tensors.push_back({.name = weight.name,
                                   .role = std::string(role_name(weight.role)),
                                   .type = std::string(info(weight.matrix.type()).name),
                                   .rows = weight.matrix.rows(),
                                   .columns = weight.matrix.columns(),
                                   .bytes = weight.matrix.bytes()});
  }
  if (load.weights) {
    const Capacity capacity{.context = choose_context(model, settings, warn),
                            .may_shrink = !settings.context};
    description.kernels = list_kernels(*make_runtime(std::move(model), capacity, settings, warn).executor);
  }
  return description;
}

}  // namespace isotone
