// The stages from a name and options to a program. runtime.h goes on from there.
#pragma once

#include <memory>
#include <string>

#include "config/config.h"
#include "engine/warn.h"
#include "model/load.h"

namespace isotone {

struct EmbeddingSettings;

// The user's settings. Gives the one warning about those without effect.
Config read_config(const LoadOptions& options);
// Its two halves, for a device that is not this machine's.
Config read_config_quietly(const LoadOptions& options);
void warn_of_idle_keys(const Config& config, bool on_gpu, const Warn& warn);

// Puts the model's own defaults under the user's settings.
void add_model_defaults(Config& config, const LoadedText& text, const Warn& warn);

// A path if one exists, and otherwise a hub name, which is downloaded.
std::shared_ptr<const Checkpoint> open_checkpoint(const std::string& name, const LoadOptions& options);
LoadedText load_configured_text(const Checkpoint& checkpoint, const Settings& settings);

// The model, with every setting that changes its program applied.
LoadedModel load_configured(const Checkpoint& checkpoint, const Settings& settings,
                            ModelOptions options = {});

int choose_context(const LoadedModel& model, const Settings& settings, const Warn& warn);
// An embedder's, which by default is also no longer than its own settings say.
int choose_pooled_context(const LoadedModel& model, const EmbeddingSettings& embedding,
                          const Settings& settings, const Warn& warn);
int choose_threads(const Settings& settings);

// Throws for an encoder.
void require_generation(const LoadedModel& model, const std::string& name);

}  // namespace isotone
