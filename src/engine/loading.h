// The stages from a name and options to something that runs steps.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "backend/cuda/cuda.h"
#include "config/config.h"
#include "engine/cache_state.h"
#include "engine/disk/identity.h"
#include "engine/memory/account.h"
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

struct Runtime {
  std::unique_ptr<Executor> executor;
  GpuExecutor* gpu = nullptr;  // the executor, if it is one
  int steps_ahead = 1;         // the most that a GPU queues at once
  SchedulerOptions schedule;
  std::vector<std::string> routed;                  // the ids of the operations that choose experts
  std::shared_ptr<ExpertControl> resident_experts;  // stands in for a cache, if all experts are resident
  DType kv_type = DType::f16;
  KvStore kv_store;
  Placement placement;
  int token_limit = 0;  // ids stay below this
  bool context_can_grow = true;
  std::string context_key;  // the model's own setting for its context
  ModelInfo info;           // but for what depends on the tokenizer
  DiskOptions disk;
  std::shared_ptr<MemoryAccount> account;
};

Runtime make_runtime(LoadedModel model, const Capacity& capacity, const Settings& settings, const Warn& warn);
// For any number of requests. Of `capacity`, only the tenants, the earlier peak and the room are kept.
Capacity shared_capacity(const LoadedModel& model, const Config& config, const Warn& warn, Capacity capacity);
// With that capacity, and the disk cache if the settings name one.
Runtime make_shared_runtime(LoadedModel model, const Checkpoint& checkpoint, const Config& config,
                            const Warn& warn, Capacity capacity = {});

}  // namespace isotone
