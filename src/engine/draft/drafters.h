// The drafters that run a program, and how the settings choose one.
#pragma once

#include <memory>
#include <optional>

#include "engine/draft/drafter.h"
#include "engine/load/runtime.h"
#include "model/prediction.h"

namespace isotone {

// `token_limit` is that of the model that is drafted for.
std::unique_ptr<Drafter> make_model_drafter(Runtime runtime, int token_limit);
std::unique_ptr<Drafter> make_layer_drafter(Runtime runtime, int token_limit, PredictionInput input);

// What speculative.draft names, before any weight is read.
struct DraftSource {
  LoadedModel model;
  std::optional<PredictionInput> input;  // for a prediction layer

  // What it takes of the memory budget of the model that has these settings. A CPU has 0 multiprocessors.
  Tenant tenant(const Settings& settings, int multiprocessors) const;
};

// Unset for none and for look-up. Throws if it cannot draft for the model of `checkpoint`.
std::optional<DraftSource> open_draft(const Checkpoint& checkpoint, const LoadedModel& model,
                                      const Settings& settings, const LoadOptions& options);
DraftOptions load_draft(std::optional<DraftSource> source, const Runtime& target, const Settings& settings,
                        const Warn& warn);

}  // namespace isotone
