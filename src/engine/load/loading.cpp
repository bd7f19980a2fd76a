#include "engine/load/loading.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "base/fail.h"
#include "base/lowercase.h"
#include "engine/load/device.h"
#include "engine/load/execution_patch.h"
#include "engine/load/kv_choice.h"
#include "hub/hub.h"
#include "hub/remote_rdrr.h"
#include "model/embedding_settings.h"
#include "system/resources.h"
#include "system/streams.h"

namespace isotone {
namespace {

constexpr size_t kMaxConfigBytes = 1 << 20;

// Before any download. Capitals, as in the names of GGUF files, become small letters.
void check_quantize(Config& config) {
  const std::string wanted = lowercase(config.values().quantize);
  if (wanted.empty()) return;
  const std::string source = config.source_of("engine.quantize");
  const std::vector<std::string> names = quantize_names();
  if (std::find(names.begin(), names.end(), wanted) == names.end()) {
    fail_usage("{}: cannot convert weights to {}; use one of {}", source, wanted, fmt::join(names, ", "));
  }
  config.set("engine.quantize", wanted, source);
}

// A mistyped models/name.gguf should not become a download, as owner/name:file.gguf does.
bool can_download(const std::string& name) {
  return is_hub_name(name) && (!name.ends_with(".gguf") || name.find(':') != std::string::npos);
}

}  // namespace

Config read_config_quietly(const LoadOptions& options) {
  Config config;
  if (!options.config_file.empty()) {
    config.read_json(read_saved_text(options.config_file, kMaxConfigBytes), options.config_file);
  }
  for (const Setting& setting : options.settings) {
    if (setting.source == "default") {
      config.set_default(setting.key, setting.value, setting.source);
    } else {
      config.set(setting.key, setting.value, setting.source);
    }
  }
  check_quantize(config);
  read_execution_patch(config.values());  // finds a mistake in its form before any download
  read_kv_store(config.values());
  check_overrides(config.values().model_overrides.text);
  return config;
}

void warn_of_idle_keys(const Config& config, bool on_gpu, const Warn& warn) {
  std::vector<std::string> idle = config.keys_without_effect(on_gpu);
  if (config.values().gpu_layers == 0) std::erase(idle, "engine.gpuLayers");
  if (!idle.empty()) warn(fmt::format("these settings have no effect here: {}", fmt::join(idle, ", ")));
}

Config read_config(const LoadOptions& options) {
  Config config = read_config_quietly(options);
  // Looking for a GPU takes time, which a command that runs no model should not spend.
  const bool matters =
      is_gpu(config.values().device) || !config.keys_without_effect(/*on_gpu=*/false).empty();
  warn_of_idle_keys(config, matters && is_gpu(choose_device(config.values())), warnings_of(options));
  return config;
}

void add_model_defaults(Config& config, const LoadedText& text, const Warn& warn) {
  for (const auto& [key, value] : text.sampling) {
    try {
      config.set_default("sampling." + key, fmt::format("{:.7g}", value), "model");
    } catch (const Error& error) {
      warn(fmt::format("{}; using the default", error.what()));
    }
  }
}

std::shared_ptr<const Checkpoint> open_checkpoint(const std::string& name, const LoadOptions& options) {
  if (is_url(name)) {
    return open_model(fetch_rdrr(name, {.on_progress = options.on_download, .weights = options.weights}));
  }
  std::error_code absent;
  if (std::filesystem::status(name, absent).type() != std::filesystem::file_type::not_found) {
    return open_model(name);
  }
  if (!can_download(name)) {
    fail("{}: no such file or folder; give a model's path, or a hub name such as owner/name", name);
  }
  return open_model(fetch_from_hub(name, {.on_progress = options.on_download,
                                          .weights = options.weights,
                                          .before_weights = check_folder_settings}));
}

LoadedModel load_configured(const Checkpoint& checkpoint, const Settings& settings, ModelOptions options) {
  options.quantize = settings.quantize;
  options.context = settings.context;
  options.overrides = settings.model_overrides.text;
  options.pipeline = settings.pipeline.text;
  LoadedModel model = load_model(checkpoint, options);
  for (Operation& operation : model.program.operations) {
    auto* experts = std::get_if<Experts>(&operation.action);
    if (experts != nullptr && settings.normalise_expert_weights) {
      experts->routing.normalise = *settings.normalise_expert_weights;
    }
  }
  model.program = apply_patch(std::move(model.program), read_execution_patch(settings));
  return model;
}

LoadedText load_configured_text(const Checkpoint& checkpoint, const Settings& settings) {
  LoadedText text = load_text(checkpoint, {.add_space_prefix = settings.add_space_prefix});
  override_text(settings.model_overrides.text, text);
  return text;
}

int choose_context(const LoadedModel& model, const Settings& settings, const Warn& warn) {
  const int context = settings.context.value_or(std::min(model.context_length, kMaxContext));
  if (context <= model.context_length) return context;
  if (model.context_is_hard) {
    warn(fmt::format("the model has only {} positions, so that is the context, not {}", model.context_length,
                     context));
    return model.context_length;
  }
  warn(fmt::format("the model was made for {} tokens, and may ramble between there and {}",
                   model.context_length, context));
  return context;
}

int choose_pooled_context(const LoadedModel& model, const EmbeddingSettings& embedding,
                          const Settings& settings, const Warn& warn) {
  return std::min(choose_context(model, settings, warn),
                  settings.context ? kMaxContext : embedding.max_tokens.value_or(kMaxContext));
}

void require_generation(const LoadedModel& model, const std::string& name) {
  if (model.generates) return;
  fail("{}: this model is an encoder, and cannot continue a text; use `isotone embed` or `isotone rerank`",
       name);
}

int choose_threads(const Settings& settings) {
  return settings.threads ? *settings.threads : usable_physical_cores();
}

}  // namespace isotone
