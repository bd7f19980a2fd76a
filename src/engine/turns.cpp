// Who runs the next step, and who hears of it. engine.cpp has the step itself.
#include <algorithm>
#include <utility>

#include "engine/attempt.h"
#include "engine/disk/disk_cache.h"
#include "engine/engine.h"
#include "engine/profile.h"
#include "program/expert_control.h"
#include "program/stoppable.h"

namespace isotone {
namespace {

// A long prompt or reply goes to disk this many positions at a time, so a kill loses little of it.
constexpr int kPositionsPerSave = 512;

}  // namespace

Engine::Engine(Runtime runtime, const Warn& warn, DraftOptions drafts)
    : runtime_(std::move(runtime)),
      scheduler_(runtime_.schedule),
      speculator_(std::move(drafts), runtime_.gpu != nullptr) {
  // Untouched, it takes no memory, and a step cannot fail for want of it after its plan is made.
  result_.reserve(static_cast<size_t>(runtime_.schedule.max_outputs) * runtime_.info.vocabulary);
  if (runtime_.gpu != nullptr)
    run_ahead_.emplace(*runtime_.gpu, speculator_.reads_hidden() ? 1 : runtime_.steps_ahead);
  // Half a step would cost recurrent state all its progress since a snapshot, which a retry may want.
  if (runtime_.schedule.state.slots == 0)
    stoppable_ = dynamic_cast<StoppableExecutor*>(runtime_.executor.get());
  if (!runtime_.disk.folder.empty()) open_disk_cache(warn);
}

Engine::~Engine() {
  Lock lock(mutex_);
  closing_ = true;
  lock.unlock();
  crowded_.notify_one();
  if (driver_.joinable()) driver_.join();
  disk_.reset();
}

void Engine::open_disk_cache(const Warn& warn) {
  const auto at_once = [this](const DiskCache::Work& work) {
    const Lock lock(mutex_);
    work();
  };
  const auto later = [this](const DiskCache::Work& work) {
    Lock lock(mutex_);
    between_steps(lock, work);
  };
  disk_ = std::make_unique<DiskCache>(runtime_.disk, DiskCache::Host{.scheduler = scheduler_,
                                                                     .executor = *runtime_.executor,
                                                                     .at_once = at_once,
                                                                     .between_steps = later,
                                                                     .warn = warn});
}

ModelStatus Engine::status() {
  const Lock lock(mutex_);
  const PagePool& pool = scheduler_.pool();
  const int64_t page_positions = pool.page_positions();
  return {.running = scheduler_.running(),
          .waiting = scheduler_.waiting(),
          .cache_positions = runtime_.schedule.pages * page_positions,
          .used_positions = pool.used_pages() * page_positions,
          .kept_positions = pool.kept_pages() * page_positions,
          .disk_bytes = disk_ ? disk_->bytes() : 0,
          .steps = steps_,
          .preemptions = scheduler_.preemptions(),
          .drafted_tokens = speculator_.drafted_tokens(),
          .accepted_tokens = speculator_.accepted_tokens(),
          .expert_cache = has_expert_cache() ? std::optional(experts()->stats()) : std::nullopt};
}

ExpertControl* Engine::experts() const {
  return has_expert_cache() ? runtime_.executor->expert_cache() : runtime_.resident_experts.get();
}

void Engine::pause_for(const std::function<void()>& work) {
  Lock lock(mutex_);
  between_steps(lock, work);
}

Engine::Outcome Engine::run(const std::shared_ptr<Job>& job, const OnStep& on_step) {
  DiskCache* const disk = job->wants_logits() ? nullptr : disk_.get();
  bool wanted = true;
  if (disk != nullptr)
    disk->restore(job->sequence.reusable(), job->sequence.adapters.key, [&] { return wanted = on_step({}); });
  if (!wanted) return {};

  Lock lock(mutex_);
  if ((!jobs_.empty() || is_long(job->sequence.length())) && !driver_.joinable())
    driver_ = std::thread(&Engine::drive, this);
  jobs_.push_back(job);
  scheduler_.add(job->sequence);
  if (needs_driver()) crowded_.notify_one();
  int saved = 0;
  std::exception_ptr error = attempt([&] { wanted = follow(lock, *job, on_step, saved); });
  if (!lock.owns_lock()) lock.lock();
  job->done = true;
  if (!stepping_) {
    retire_jobs();
    sleepers_.wake();
  } else if (!runtime_.routed.empty()) {
    // The experts are counted when the job retires, which is only between steps.
    between_steps(lock, [] {});
  }
  if (disk != nullptr) disk->save(job->sequence, saved, /*ended=*/true);
  // What went wrong beyond the point where the caller stopped is not the caller's concern.
  if (!error && wanted) error = job->error;
  if (error) std::rethrow_exception(error);
  Outcome outcome{.cached_tokens = std::max(job->sequence.reused, 0),
                  .experts = std::move(job->experts),
                  .profile = std::move(job->profile)};
  if (job->request.profile) outcome.profile.experts = outcome.experts;
  if (job->request.profile) outcome.profile.kernels = list_kernels(*runtime_.executor);
  if (run_ahead_) outcome.gpu = job->gpu;
  outcome.drafted_tokens = job->drafted_tokens;
  outcome.accepted_tokens = job->accepted_tokens;
  outcome.draft_fault = job->draft_fault;
  lock.unlock();
  if (disk != nullptr) disk->report();
  return outcome;
}

// Gives the job's tokens to its caller until it ends. False if the caller stopped first. `saved` is how
// many positions the disk cache has been told of.
bool Engine::follow(Lock& lock, Job& job, const OnStep& on_step, int& saved) {
  const Sequence& sequence = job.sequence;
  const int prompt = sequence.length();
  std::optional<Stopwatch> prefill(std::in_place);
  std::vector<NewToken> tokens;
  while (!job.done || !job.unread.empty()) {
    if (job.unread.empty() && !needs_driver() && !stepping_) {
      take_step(lock);
    } else if (job.unread.empty()) {
      sleepers_.sleep(lock, [&, seen = sequence.computed] {
        return job.done || !job.unread.empty() || sequence.computed > seen || !needs_driver();
      });
    }
    if (disk_ && prefill && sequence.computed >= prompt) {
      disk_->note_prefill(std::max(sequence.reused, 0), prompt, prefill->ms());
      prefill.reset();
    }
    const int due = saved < prompt ? std::min(prompt, saved + kPositionsPerSave) : saved + kPositionsPerSave;
    if (disk_ && !job.wants_logits() && !job.done && sequence.computed >= due)
      disk_->save(sequence, std::exchange(saved, sequence.computed), /*ended=*/false);
    tokens.clear();
    tokens.swap(job.unread);
    lock.unlock();
    const bool wanted = on_step(tokens);
    lock.lock();
    if (!wanted) return false;
  }
  return true;
}

// Runs `work` under the lock, on this thread or the one that is stepping.
void Engine::between_steps(Lock& lock, const std::function<void()>& work) {
  if (!stepping_) return work();
  Errand errand{.work = work};
  errands_.push_back(&errand);
  errands_done_.wait(lock, [&] { return errand.done; });
  if (errand.error) std::rethrow_exception(errand.error);
}

// Whether a lone sequence's next step, of so many rows at most, would take longer than a shared one.
bool Engine::is_long(int rows) const {
  const SchedulerOptions& options = scheduler_.options();
  return stoppable_ != nullptr && std::min(rows, options.chunk) > options.mixed_chunk;
}

bool Engine::needs_driver() const {
  if (jobs_.size() != 1) return !jobs_.empty();
  return is_long(jobs_[0]->sequence.length() - jobs_[0]->sequence.computed);
}

void Engine::drive() {
  Lock lock(mutex_);
  for (;;) {
    crowded_.wait(lock, [this] { return closing_ || (needs_driver() && !stepping_); });
    if (closing_) return;
    take_step(lock);
  }
}

void Engine::take_step(Lock& lock) {
  // A step's own faults go to the jobs that caused them. This one, such as a lack of memory, is nobody's.
  if (const std::exception_ptr error = attempt([&] { step(lock); })) {
    for (const auto& job : jobs_) job->fail(error);
    retire_jobs();
  }
  for (Errand* errand : errands_) {
    errand->error = attempt(errand->work);
    errand->done = true;
  }
  errands_.clear();
  errands_done_.notify_all();
  sleepers_.wake();
  if (needs_driver()) crowded_.notify_one();
}

}  // namespace isotone
