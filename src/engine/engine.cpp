#include "engine/engine.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "engine/attempt.h"
#include "engine/copies.h"
#include "engine/profile.h"
#include "program/stoppable.h"

namespace isotone {
namespace {

// Runs one part of a plan as a step of its own. `result` is that of the whole plan.
void run_alone(Executor& executor, const Plan& plan, size_t index, std::span<float> result, size_t width) {
  const Plan::Part& part = plan.parts[index];
  StepSequence sequence = plan.sequences[index];
  const int first_row = std::exchange(sequence.first_row, 0);
  const auto wanted = std::span(plan.output_rows).subspan(part.first_output, part.outputs);
  std::vector<int32_t> output_rows(wanted.begin(), wanted.end());
  for (int32_t& row : output_rows) row -= first_row;
  executor.run({.tokens = std::span(plan.tokens).subspan(first_row, sequence.rows),
                .sequences = {&sequence, 1},
                .output_rows = output_rows},
               result.subspan(part.first_output * width, part.outputs * width), nullptr);
}

}  // namespace

Engine::Outcome Engine::generate(std::span<const int32_t> prompt, TokenRequest request, const OnStep& on_step,
                                 std::span<const int> message_ends) {
  check_tokens(prompt, request.max_tokens > 0 ? 1 : 0);
  if (request.max_tokens == 0 && !request.score_prompt) return {};
  const auto job = std::make_shared<Job>();
  job->sequence.tokens.assign(prompt.begin(), prompt.end());
  job->sequence.first_output = request.score_prompt ? 0 : job->sequence.length() - 1;
  job->sequence.snapshot_at = choose_snapshots(job->sequence.length(), message_ends);
  request.max_tokens = std::min(request.max_tokens, runtime_.info.context - job->sequence.length());
  job->sequence.adapters = std::move(request.adapters);
  job->request = std::move(request);
  return run(job, on_step);
}

std::vector<float> Engine::logits(std::span<const int32_t> ids, size_t first, LogitOptions options) {
  check_tokens(ids, 0);
  if (first > ids.size()) fail_usage("logits from position {} were asked of {} tokens", first, ids.size());
  if (first == ids.size()) return {};
  const auto job = std::make_shared<Job>();
  job->sequence.tokens.assign(ids.begin(), ids.end());
  job->sequence.first_output = static_cast<int>(first);
  job->sequence.snapshot_at = {static_cast<int>(first)};
  job->sequence.adapters = std::move(options.adapters);
  job->read_cache = std::move(options.read_cache);
  job->logits.resize((ids.size() - first) * runtime_.info.vocabulary);
  bool cancelled = false;
  run(job, [&](std::span<NewToken>) {
    cancelled = options.cancelled && options.cancelled();
    return !cancelled;
  });
  // A step that outlives a cancelled call still writes to the job's logits.
  return cancelled ? std::vector<float>() : std::move(job->logits);
}

void Engine::check_tokens(std::span<const int32_t> ids, int room_for_reply) const {
  if (ids.empty()) fail_usage("the prompt has no tokens");
  if (std::cmp_greater(ids.size() + room_for_reply, runtime_.info.context))
    fail_too_long(std::to_string(ids.size()), room_for_reply);
  for (const int32_t id : ids) {
    if (id < 0 || id >= runtime_.token_limit) {
      fail("token id {} is outside the model's vocabulary of {}", id, runtime_.token_limit);
    }
  }
}

void Engine::fail_too_long(std::string_view tokens, int room_for_reply) const {
  throw Error(
      fmt::format("the prompt has {} tokens but the context holds {}{}; shorten it{}", tokens,
                  runtime_.info.context, room_for_reply > 0 ? ", the reply included" : "",
                  runtime_.context_can_grow ? " or raise --context" : " to fit " + runtime_.context_key),
      Error::Kind::too_long);
}

void Engine::step(Lock& lock) {
  if (!run_ahead_) return step_on_host(lock, plan_step(lock));
  if (!run_ahead_->has_steps()) {
    const Plan& plan = plan_step(lock);
    std::vector<std::shared_ptr<Job>> jobs;
    for (const Plan::Part& part : plan.parts) jobs.push_back(job_of(part.sequence));
    for (const auto& job : jobs) job->tally.start(*runtime_.executor);
    if (!run_ahead_->begin(scheduler_, plan, std::move(jobs))) return step_on_host(lock, plan);
  }
  unlocked(lock, [this] { run_ahead_->wait(); });
  ++steps_;
  if (run_ahead_->failed() && runtime_.schedule.state.slots > 0) scheduler_.abandon();
  run_ahead_->deliver();
  if (run_ahead_->failed()) speculator_.fail();
  if (!run_ahead_->has_steps()) speculator_.finish(*runtime_.executor, run_ahead_->mean_step_ms());
  retire_jobs();
}

const Plan& Engine::plan_step(Lock& lock) {
  const Plan& plan = scheduler_.plan();
  std::vector<Job*> jobs;
  for (const Plan::Part& part : plan.parts) jobs.push_back(job_of(part.sequence).get());
  if (!speculator_.begin(scheduler_, plan, jobs)) return plan;
  std::exception_ptr error;
  unlocked(lock, [&] { error = attempt([this] { speculator_.guess(); }); });
  if (error) std::rethrow_exception(error);
  speculator_.send(scheduler_);
  return plan;
}

// `work` does not throw.
void Engine::unlocked(Lock& lock, const std::function<void()>& work) {
  stepping_ = true;
  lock.unlock();
  work();
  lock.lock();
  stepping_ = false;
}

void Engine::step_on_host(Lock& lock, const Plan& plan) {
  const size_t width = runtime_.info.vocabulary;
  const size_t size = plan.output_rows.size() * width;
  // Logits for a lone job go straight to their place, which halves the memory they take.
  Job& first = *job_of(plan.parts.at(0).sequence);
  const bool in_place = plan.parts.size() == 1 && first.wants_logits();
  if (!in_place && result_.size() < size) result_.resize(size);
  const std::span<float> result(in_place ? first.logits.data() + first.logits_filled : result_.data(), size);
  const bool profile =
      std::any_of(jobs_.begin(), jobs_.end(), [](auto& job) { return job->request.profile; });
  errors_.assign(plan.parts.size(), nullptr);
  std::vector<Job*> jobs;
  for (const Plan::Part& part : plan.parts) jobs.push_back(job_of(part.sequence).get());
  for (Job* job : jobs) job->tally.start(*runtime_.executor);
  const auto rows_of = [&](const Plan::Part& part) {
    return result.subspan(part.first_output * width, part.outputs * width);
  };

  const GpuStatistics before = run_ahead_ ? runtime_.gpu->statistics() : GpuStatistics();
  const Stopwatch duration;
  Ending ending = Ending::ran;
  unlocked(lock, [&] {
    ending = execute(plan, first, result, profile);
    for (size_t index = 0; ending == Ending::ran && index < jobs.size(); ++index) {
      if (!errors_[index])
        jobs[index]->pick(rows_of(plan.parts[index]), width, runtime_.token_limit, sampler_);
    }
  });

  ++steps_;
  if (ending == Ending::abandoned) scheduler_.abandon();
  if (ending != Ending::ran) speculator_.fail();
  for (size_t index = 0; ending == Ending::ran && index < plan.parts.size(); ++index) {
    const Plan::Part& part = plan.parts[index];
    Job& job = *jobs[index];
    if (run_ahead_) {
      add_gpu_work(job.gpu, before, runtime_.gpu->statistics());
      ++job.gpu.single_steps;
      job.gpu.single_ms += duration.ms();
    }
    job.error = errors_[index] ? errors_[index] : attempt([&] {
      if (job.read_cache && !job.done && part.outputs > 0)
        job.read_cache(*runtime_.executor, plan.sequences[index]);
      scheduler_.commit(index, std::clamp(static_cast<int>(job.picker.tokens.size()) - 1, 0, part.drafted));
      if (job.request.profile)
        add_step(job.profile, timings_, job.age.ms() - duration.ms(), job.generated > 0);
      if (part.outputs > 0) deliver(job, rows_of(part));
    });
    job.done = job.done || job.error;
    if (errors_[index]) job.fail(errors_[index]);
  }
  speculator_.finish(*runtime_.executor, duration.ms());
  retire_jobs();
}

void Engine::retire_jobs() {
  for (const auto& job : jobs_) {
    if (!job->done) continue;
    job->experts = job->tally.stop(*runtime_.executor, runtime_.routed);
    scheduler_.remove(job->sequence);
    speculator_.forget(*job);
  }
  std::erase_if(jobs_, [](const auto& job) { return job->done; });
}

const std::shared_ptr<Job>& Engine::job_of(const Sequence* sequence) const {
  return *std::find_if(jobs_.begin(), jobs_.end(), [&](auto& job) { return &job->sequence == sequence; });
}

Engine::Ending Engine::execute(const Plan& plan, const Job& first, std::span<float> result, bool profile) {
  Executor& executor = *runtime_.executor;
  timings_.clear();
  std::exception_ptr error = attempt([&] { make_copies(executor, plan); });
  const bool copied = !error;
  const auto wanted = [&] {
    const Lock lock(mutex_);
    return !first.done;
  };
  bool finished = true;
  const auto run_all = [&] {
    std::vector<KernelTiming>* timings = profile ? &timings_ : nullptr;
    if (plan.parts.size() > 1 || !is_long(plan.sequences[0].rows))
      return executor.run(plan.step(), result, timings);
    finished = stoppable_->run_while(wanted, plan.step(), result, timings);
  };
  if (copied) error = attempt(run_all);
  if (!error) return finished ? Ending::ran : Ending::unwanted;
  // One sequence's fault must not end its neighbours.
  const bool retry = copied && (plan.parts.size() > 1 || plan.drafted() > 0);
  if (retry && runtime_.schedule.state.slots > 0) return Ending::abandoned;
  if (retry && plan.drafted() > 0) return Ending::misdrafted;
  for (size_t index = 0; index < plan.parts.size(); ++index) {
    errors_[index] =
        retry ? attempt([&] { run_alone(executor, plan, index, result, runtime_.info.vocabulary); }) : error;
  }
  return Ending::ran;
}

void Engine::deliver(Job& job, std::span<float> rows) {
  if (!job.wants_logits()) return job.accept_picked();
  float* place = job.logits.data() + job.logits_filled;
  if (place != rows.data()) std::copy(rows.begin(), rows.end(), place);
  job.logits_filled += rows.size();
  job.done = job.done || job.logits_filled == job.logits.size();
}

}  // namespace isotone
