#include "engine/draft/guesser.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/copies.h"
#include "engine/draft/look_up.h"
#include "sampling/diagnostics.h"

namespace isotone {

Guesser::Guesser(Runtime runtime, int token_limit)
    : runtime_(std::move(runtime)),
      scheduler_(runtime_.schedule),
      token_limit_(std::min(token_limit, runtime_.token_limit)) {}

std::span<const Suggestion> Guesser::run(const Plan& plan, std::span<const Job* const> jobs,
                                         std::span<const float> inputs) {
  // The other model may have more padding tokens than this one.
  tokens_ = plan.tokens;
  for (int32_t& id : tokens_) id = id < token_limit_ ? id : 0;
  Step step = plan.step();
  step.tokens = tokens_;
  step.inputs = inputs;
  suggestions_.assign(jobs.size(), {});
  const auto needs_host = [](const Job* job) { return job == nullptr || job->needs_host(); };
  try {
    make_copies(*runtime_.executor, plan);
    if (runtime_.gpu != nullptr && !jobs.empty() && std::none_of(jobs.begin(), jobs.end(), needs_host)) {
      draw_on_gpu(step, jobs);
    } else {
      draw_on_host(step, jobs);
    }
  } catch (...) {
    for (const Plan::Part& part : plan.parts) part.sequence->rewind(0);
    throw;
  }
  for (size_t part = 0; part < plan.parts.size(); ++part) scheduler_.commit(part);
  return suggestions_;
}

void Guesser::draw_on_gpu(const Step& step, std::span<const Job* const> jobs) {
  std::vector<Draw> draws;
  for (const Job* job : jobs) {
    draws.push_back({.rule = job->request.rule,
                     .history = job->draft.text,
                     .n = static_cast<uint32_t>(job->generated + job->draft.size())});
  }
  runtime_.gpu->submit(step, draws, 1);
  const std::span<const Drawn> drawn = runtime_.gpu->collect();
  for (size_t index = 0; index < jobs.size(); ++index) {
    if (drawn[index].id < token_limit_)
      suggestions_[index] = {drawn[index].id, std::exp(drawn[index].logprob)};
  }
}

void Guesser::draw_on_host(const Step& step, std::span<const Job* const> jobs) {
  const size_t width = runtime_.info.vocabulary;
  logits_.resize(jobs.size() * width);
  runtime_.executor->run(step, logits_, nullptr);
  for (size_t index = 0; index < jobs.size(); ++index) {
    if (jobs[index] == nullptr) continue;
    const Job& job = *jobs[index];
    const std::span<float> row = std::span(logits_).subspan(index * width, token_limit_);
    const auto is_known = [&](int32_t id) { return id < token_limit_; };
    const auto reply = std::span(job.draft.text).last(job.generated + job.draft.size());
    // The penalties that count the reply's tokens need a logit for each.
    if (!job.request.steering.empty() && !std::all_of(reply.begin(), reply.end(), is_known)) continue;
    std::optional<grammar::Matcher> matcher = matcher_after_draft(job);
    if (matcher && matcher->is_finished()) continue;
    const int32_t id = job.draw(row, job.draft.text, sampler_, matcher).id;
    suggestions_[index] = {id, static_cast<float>(std::exp(row[id] - sampling::log_total(row)))};
  }
}

}  // namespace isotone
