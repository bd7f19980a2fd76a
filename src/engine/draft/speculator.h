// Decides the drafts of each step. It changes how many tokens a step gives, and never which.
#pragma once

#include <vector>

#include "engine/draft/drafter.h"
#include "engine/draft/lengths.h"
#include "engine/draft/step_costs.h"
#include "engine/job.h"
#include "program/executor.h"

namespace isotone {

// For each plan: begin(), perhaps guess() and send(), and once its step has run finish() or fail(). All
// but guess() are called under the engine's lock.
class Speculator {
 public:
  Speculator(DraftOptions options, bool on_gpu);

  // `jobs` are those of the plan's parts. False if the plan can have no drafts.
  bool begin(const Scheduler& scheduler, const Plan& plan, std::span<Job* const> jobs);
  void guess();
  // Adds the drafts to the plan, as far as the cache has room.
  void send(Scheduler& scheduler);
  // The jobs have their tokens. `ms` is the time of the step, or the mean of those that ran ahead.
  void finish(Executor& executor, double ms);
  // The fault may be a drafted row's, which the plain run would not have met, so the jobs go without.
  void fail();
  void forget(const Job& job);

  // Whether finish() must follow every step, so that none may run ahead.
  bool reads_hidden() const { return options_.drafter && options_.drafter->hidden_width() > 0; }
  int64_t drafted_tokens() const { return drafted_tokens_; }
  int64_t accepted_tokens() const { return accepted_tokens_; }

 private:
  struct Seat {
    Job* job = nullptr;
    int generated = 0;   // before the step
    int most = 0;        // guesses
    int kept = 0;        // of those, how many the drafter would go on from
    float hope = 0;      // its chance with each further one, or 0 if it is not asked
    bool reads = false;  // the drafter has much of its text still to read
  };

  void list_costs();
  double choose(int rounds, double overhead);
  void choose_whom_to_ask(double round_cost);
  bool another_round_pays(double spent, double round_cost);
  void ask_drafter();
  bool run_round();
  void show_hidden(Executor& executor);

  DraftOptions options_;
  bool on_gpu_;
  Odds odds_;
  StepCosts costs_;
  Samples round_ms_;
  int64_t rounds_ = 0;
  int64_t steps_ = 0;
  int64_t drafted_tokens_ = 0;
  int64_t accepted_tokens_ = 0;

  // Of the present plan.
  const Plan* plan_ = nullptr;  // null once one of its jobs has gone
  int room_ = 0;                // for drafted rows
  std::vector<Seat> seats_;
  std::vector<Offer> offers_;
  std::vector<double> step_costs_;
  std::vector<float> hidden_;
};

}  // namespace isotone
