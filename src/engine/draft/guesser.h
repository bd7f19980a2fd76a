// Runs a drafter's own small program, with a cache and a scheduler of its own.
#pragma once

#include <vector>

#include "engine/draft/drafter.h"
#include "engine/job.h"
#include "engine/load/runtime.h"

namespace isotone {

class Guesser {
 public:
  // It suggests only ids under `token_limit`.
  Guesser(Runtime runtime, int token_limit);

  Scheduler& scheduler() { return scheduler_; }
  Executor& executor() const { return *runtime_.executor; }
  int context() const { return runtime_.info.context; }

  // Runs and commits the plan, whose parts have at most one output each. For every output, gives what the job
  // in the same place would draw after its draft, or nothing for a null job. `inputs` is as in a Step.
  std::span<const Suggestion> run(const Plan& plan, std::span<const Job* const> jobs,
                                  std::span<const float> inputs = {});

 private:
  void draw_on_gpu(const Step& step, std::span<const Job* const> jobs);
  void draw_on_host(const Step& step, std::span<const Job* const> jobs);

  Runtime runtime_;
  Scheduler scheduler_;
  int token_limit_;
  sampling::Sampler sampler_;
  std::vector<int32_t> tokens_;
  std::vector<float> logits_;
  std::vector<Suggestion> suggestions_;
};

}  // namespace isotone
