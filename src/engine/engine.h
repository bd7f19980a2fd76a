// The step loop. It has no thread of its own: callers take turns to run the next step for all of
// them, so a lone caller pays for no hand-over and a slow callback holds up nobody else.
#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "engine/job.h"
#include "engine/loading.h"
#include "engine/run_ahead.h"

namespace isotone {

// Safe from many threads.
class Engine {
 public:
  // Gets the tokens that are new, if any, after each step. Returns false to stop.
  using OnStep = std::function<bool(std::span<NewToken> tokens)>;

  struct Outcome {
    int cached_tokens = 0;
    std::vector<ExpertLoad> experts;
    Profile profile;
    std::optional<GpuStats> gpu;
  };

  explicit Engine(Runtime runtime);

  // Throws what generate() would for this prompt, before it waits or runs.
  void check_prompt(std::span<const int32_t> prompt) const { check_tokens(prompt, 1); }
  // Ends at a stop id, at request.max_tokens, or when the context is full.
  // `message_ends` has, in rising order, the number of the prompt's tokens up to the end of each
  // message, its closing markup included: the places where another prompt may leave this one, at which
  // state that cannot be cut back is saved. They never change the reply, but one that is a token too
  // late is of no use, so when in doubt give the earlier place.
  Outcome generate(std::span<const int32_t> prompt, TokenRequest request, const OnStep& on_step,
                   std::span<const int> message_ends = {});
  // [ids.size() - first, info.vocabulary]
  std::vector<float> logits(std::span<const int32_t> ids, size_t first);
  // Throws unless the ids, and so many more, can be run. Both methods above begin with it.
  void check_tokens(std::span<const int32_t> ids, int room_for_reply) const;

 private:
  using Lock = std::unique_lock<std::mutex>;

  Outcome run(const std::shared_ptr<Job>& job, const OnStep& on_step);
  void step(Lock& lock);
  void step_on_host(Lock& lock, const Plan& plan);
  void unlocked(Lock& lock, const std::function<void()>& work);
  void retire_jobs();
  const std::shared_ptr<Job>& job_of(const Sequence* sequence) const;
  // False if the step must be abandoned, because it failed and changed the state of several sequences.
  bool execute(const Plan& plan, std::span<float> result, bool profile);
  void deliver(Job& job, std::span<float> rows);

  Runtime runtime_;
  Scheduler scheduler_;
  std::vector<std::shared_ptr<Job>> jobs_;  // their pages go before the scheduler's pool does
  sampling::Sampler sampler_;
  std::optional<RunAhead> run_ahead_;  // on a GPU

  // Guards the members above and every job. It is released while the executor runs.
  std::mutex mutex_;
  std::condition_variable stepped_;
  bool stepping_ = false;
  uint64_t steps_ = 0;

  // These belong to the caller that is stepping.
  std::vector<float> result_;
  std::vector<KernelTiming> timings_;
  std::vector<std::exception_ptr> errors_;  // one for each part of the plan
};

}  // namespace isotone
