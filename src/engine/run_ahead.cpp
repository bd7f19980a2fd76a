#include "engine/run_ahead.h"

#include <algorithm>
#include <utility>

#include "engine/copies.h"

namespace isotone {

bool RunAhead::has_steps() const {
  return delivered_ < steps_ &&
         std::any_of(riders_.begin(), riders_.end(), [](const Rider& rider) { return !rider.job->done; });
}

bool RunAhead::begin(Scheduler& scheduler, const Plan& plan, std::vector<std::shared_ptr<Job>> jobs) {
  riders_.clear();
  draws_.clear();
  const auto needs_host = [](const auto& job) { return job->needs_host(); };
  if (std::exchange(failed_, false) || plan.output_rows.empty() ||
      std::any_of(jobs.begin(), jobs.end(), needs_host))
    return false;
  int wanted = most_steps_;
  for (size_t part = 0; part < jobs.size(); ++part) {
    const Job& job = *jobs[part];
    const bool draws = plan.parts[part].outputs > 0;
    riders_.push_back({.job = std::move(jobs[part]),
                       .rows = plan.sequences[part].rows - plan.parts[part].drafted,
                       .output = draws ? plan.parts[part].first_output : -1});
    if (!draws) continue;
    for (int drafted = 0; drafted <= plan.parts[part].drafted; ++drafted) {
      draws_.push_back({.rule = job.request.rule,
                        .history = job.text_before(drafted),
                        .n = static_cast<uint32_t>(job.generated + drafted),
                        .stop_ids = job.request.stop_ids});
    }
    wanted = std::min(wanted, job.request.max_tokens - job.generated);
  }
  steps_ = scheduler.plan_ahead(wanted);
  delivered_ = 0;
  waited_ms_ = 0;
  unsent_ = &plan;
  return true;
}

void RunAhead::wait() {
  const Stopwatch duration;
  before_ = gpu_.statistics();
  const Plan* plan = std::exchange(unsent_, nullptr);
  bool copied = plan == nullptr;
  try {
    if (plan != nullptr) {
      make_copies(gpu_, *plan);
      copied = true;
      gpu_.submit(plan->step(), draws_, steps_);
    }
    drawn_ = gpu_.collect();
  } catch (...) {
    failed_ = true;
    // The next plan would not make these copies again.
    if (!copied) copy_error_ = std::current_exception();
  }
  after_ = gpu_.statistics();
  step_ms_ = duration.ms();
  waited_ms_ += step_ms_;
}

void RunAhead::deliver() {
  const std::exception_ptr copy_error = std::exchange(copy_error_, nullptr);
  for (Rider& rider : riders_) {
    Job& job = *rider.job;
    if (copy_error) job.fail(copy_error);
    // Recurrent state has passed through the planned step even if its job was cancelled meanwhile.
    if (job.done && !failed_ && delivered_ == 0) job.sequence.advance(rider.rows);
    if (job.done || failed_) continue;
    add_gpu_work(job.gpu, before_, after_);
    ++(steps_ > 1 ? job.gpu.batched_steps : job.gpu.single_steps);
    (steps_ > 1 ? job.gpu.batched_ms : job.gpu.single_ms) += step_ms_;
    accept_drawn(job, std::exchange(rider.rows, 1), rider.output);
  }
  delivered_ = failed_ ? steps_ : delivered_ + 1;
}

void RunAhead::accept_drawn(Job& job, int rows, int output) {
  if (output < 0) return job.sequence.advance(rows);
  try {
    int picked = 0;
    do {
      const Drawn& drawn = drawn_[output + picked];
      if (drawn.id < 0) sampling::fail_no_candidate();
      job.accept({.id = drawn.id, .saw_nan = drawn.saw_nan, .logprob = drawn.logprob});
    } while (job.draft_goes_on(++picked, job.unread.back()));
    job.sequence.advance(rows + picked - 1);
  } catch (...) {
    job.fail(std::current_exception());
  }
}

void add_gpu_work(GpuStats& stats, const GpuStatistics& before, const GpuStatistics& after) {
  stats.memory_bytes = after.memory_bytes;
  stats.rescaled_rows += after.rescaled_rows - before.rescaled_rows;
  stats.submissions += after.submissions - before.submissions;
  stats.waits += after.waits - before.waits;
  stats.recording_ms += 1000 * (after.recording_seconds - before.recording_seconds);
  stats.waiting_ms += 1000 * (after.waiting_seconds - before.waiting_seconds);
}

}  // namespace isotone
