// One round of learning: train from the current version, compress, and judge what would be served.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "isotone/learner.h"
#include "learn/example_log.h"
#include "learn/gate.h"
#include "learn/learned_folder.h"

namespace isotone::learn {

struct RoundExamples {
  std::vector<Example> training;  // the new ones, and some old ones lest they be forgotten
  std::vector<Example> new_held_out;
  std::vector<Example> old_held_out;
  bool one_answer = false;  // the new ones all have the same
};

RoundExamples gather_examples(const Selection& selection, ExampleLog& log, const Trainer& trainer);

struct Round {
  Trainer& trainer;  // which starts from `parent`
  const std::optional<Adapter>& parent;
  const DeltaCoder& coder;  // which holds `parent`
  const RoundExamples& examples;
  std::span<const Example> general;
  double general_base = 0;
  GateRules rules;
  int batch = 1;
  int epochs = 1;
  std::string name;  // of the result
  // Called after each step, and once more before judging. It may block or throw.
  std::function<void(const LearnerProgress& progress)> report;
};

// The same round gives the same bits.
Outcome run_round(const Round& round);

bool can_learn(const Trainer& trainer, const Example& example);
double mean_loss(Trainer& trainer, std::span<const Example> examples, const Adapter* adapter);

}  // namespace isotone::learn
