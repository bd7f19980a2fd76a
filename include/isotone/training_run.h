// A whole run of training, from a file of examples to an adapter's folder, which a later call resumes.
#pragma once

#include <functional>
#include <string>

#include "isotone/training.h"

#pragma GCC visibility push(default)
namespace isotone {

struct TrainingReport {
  int examples = 0;  // that are learned
  int held_out = 0;
  bool has_messages = false;  // otherwise the adapter is for raw prompts
  int steps = 0;
  int first_step = 0;  // the steps that earlier calls did
  int step = 0;        // the steps done
  double loss = 0;     // of the recent steps, for each answer token
  // These are of this call's steps alone.
  double gradient_norm = 0;  // of the latest, before clipping
  int64_t tokens = 0;        // prompts included
  int64_t rows = 0;          // the tokens that were computed, since a step's examples share their beginning
  double seconds = 0;
  double seconds_left = 0;
  // These are set once the adapter has been written.
  bool finished = false;
  Loss held_out_before;
  Loss held_out_after;
  int64_t memory_bytes = 0;  // the process's peak

  double tokens_per_second() const { return seconds > 0 ? static_cast<double>(tokens) / seconds : 0; }
};

struct TrainingOptions {
  std::string folder;
  LoadOptions load;          // with the `learning` settings; an adapter among them is the start
  bool overwrite = false;    // start afresh, whatever the folder holds
  double save_seconds = 30;  // between copies of the run's state
  std::function<void(const TrainingReport& so_far)> on_progress;  // before the first step, and after each
  std::function<bool()> cancelled;  // asked every few milliseconds; true saves the state and returns
};

// `model` is a name, as Model takes it, and `data` a file of JSON Lines, or "-" for standard input. However
// often a run is broken off, its adapter has the same bits. Throws if the folder holds another adapter, or a
// run with other data or settings.
TrainingReport train(const std::string& model, const std::string& data, const TrainingOptions& options);

}  // namespace isotone
#pragma GCC visibility pop
