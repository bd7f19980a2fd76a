// The step loop. A lone caller runs its own steps, and so pays for no hand-over. Several are stepped by a
// thread of the engine's, so that the device waits for nobody's callback. So is a long prompt, whose caller
// is then free to leave in the middle of a step.
#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <thread>
#include <vector>

#include "engine/draft/speculator.h"
#include "engine/job.h"
#include "engine/load/runtime.h"
#include "engine/run_ahead.h"
#include "engine/sleepers.h"

namespace isotone {

class DiskCache;
class StoppableExecutor;

// Safe from many threads.
class Engine {
 public:
  // Gets the tokens that are new, if any, after each step of its own, and now and then while it
  // waits. Returns false to stop.
  using OnStep = std::function<bool(std::span<NewToken> tokens)>;

  struct Outcome {
    int cached_tokens = 0;
    int drafted_tokens = 0;
    int accepted_tokens = 0;
    std::string draft_fault;  // why the drafter gave the job up, if it did
    std::vector<ExpertLoad> experts;
    Profile profile;
    std::optional<GpuStats> gpu;
  };

  explicit Engine(Runtime runtime, const Warn& warn = warnings_of({}), DraftOptions drafts = {});
  // No call may be running. Finishes writing to the disk cache.
  ~Engine();

  // Ends at a stop id, at request.max_tokens, or when the context is full.
  // `message_ends` has, in rising order, the number of the prompt's tokens up to the end of each
  // message, its closing markup included: the places where another prompt may leave this one, at which
  // state that cannot be cut back is saved. They never change the reply, but one that is a token too
  // late is of no use, so when in doubt give the earlier place.
  Outcome generate(std::span<const int32_t> prompt, TokenRequest request, const OnStep& on_step,
                   std::span<const int> message_ends = {});
  struct LogitOptions {
    AdapterStack adapters;
    CacheReader read_cache;
    std::function<bool()> cancelled;  // true gives no logits
  };
  // [ids.size() - first, info.vocabulary]
  std::vector<float> logits(std::span<const int32_t> ids, size_t first, LogitOptions options = {});
  // Throws unless the ids, and so many more, can be run. Both methods above begin with it.
  void check_tokens(std::span<const int32_t> ids, int room_for_reply) const;
  // `tokens` says how many the prompt has.
  [[noreturn]] void fail_too_long(std::string_view tokens, int room_for_reply) const;
  int token_limit() const { return runtime_.token_limit; }
  const KvStore& kv_store() const { return runtime_.kv_store; }
  const Placement& placement() const { return runtime_.placement; }
  ModelStatus status();
  // Null for a model without experts. Its methods that are for between steps go through pause_for().
  ExpertControl* experts() const;
  bool has_expert_cache() const { return runtime_.executor->expert_cache() != nullptr; }
  // Runs `work` while no step does.
  void pause_for(const std::function<void()>& work);

 private:
  using Lock = std::unique_lock<std::mutex>;

  // Work that needs the executor, or the cache to stand still.
  struct Errand {
    const std::function<void()>& work;
    std::exception_ptr error;
    bool done = false;
  };

  // The callers' side, in turns.cpp.
  void open_disk_cache(const Warn& warn);
  Outcome run(const std::shared_ptr<Job>& job, const OnStep& on_step);
  bool follow(Lock& lock, Job& job, const OnStep& on_step, int& saved);
  void between_steps(Lock& lock, const std::function<void()>& work);
  bool is_long(int rows) const;
  bool needs_driver() const;
  void drive();
  void take_step(Lock& lock);

  // One step, in engine.cpp.
  void step(Lock& lock);
  const Plan& plan_step(Lock& lock);
  void step_on_host(Lock& lock, const Plan& plan);
  void unlocked(Lock& lock, const std::function<void()>& work);
  void retire_jobs();
  const std::shared_ptr<Job>& job_of(const Sequence* sequence) const;
  enum class Ending {
    ran,         // though perhaps with errors_
    abandoned,   // it failed, and changed the state of several sequences
    unwanted,    // its only job's caller left
    misdrafted,  // it failed, and can run again without its drafts
  };
  Ending execute(const Plan& plan, const Job& first, std::span<float> result, bool profile);
  void deliver(Job& job, std::span<float> rows);

  Runtime runtime_;
  Scheduler scheduler_;
  std::vector<std::shared_ptr<Job>> jobs_;  // their pages go before the scheduler's pool does
  Speculator speculator_;
  sampling::Sampler sampler_;
  std::optional<RunAhead> run_ahead_;       // on a GPU
  StoppableExecutor* stoppable_ = nullptr;  // null if a step must be finished

  // Guards the members above and every job. It is released while the executor runs.
  std::mutex mutex_;
  bool stepping_ = false;
  int64_t steps_ = 0;
  Sleepers sleepers_;
  std::vector<Errand*> errands_;  // for the end of this step
  std::condition_variable errands_done_;
  std::thread driver_;  // started when it is first needed
  std::condition_variable crowded_;
  bool closing_ = false;
  std::unique_ptr<DiskCache> disk_;  // may be null

  // These belong to the thread that is stepping.
  std::vector<float> result_;
  std::vector<KernelTiming> timings_;
  std::vector<std::exception_ptr> errors_;  // one for each part of the plan
};

}  // namespace isotone
