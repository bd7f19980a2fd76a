// The course of a step. rounds.cpp asks the drafter.
#include "engine/draft/speculator.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "engine/draft/look_up.h"

namespace isotone {
namespace {

// What a row is taken to add to a step of one row, until that is measured.
constexpr double kCpuRowCost = 0.3;
constexpr double kGpuRowCost = 0.03;
// Drafts must promise this much, because chances and costs are only estimates.
constexpr double kMargin = 0.04;
// A GPU records a graph for each number of rows, so it had better keep to a few.
constexpr double kOddShapeCost = 0.1;
constexpr float kLeastChance = 0.01F;
// The CPU is still packing its weights in these.
constexpr int kWarmUpSteps = 5;

}  // namespace

Speculator::Speculator(DraftOptions options, bool on_gpu)
    : options_(std::move(options)), on_gpu_(on_gpu), costs_(on_gpu ? kGpuRowCost : kCpuRowCost) {}

bool Speculator::begin(const Scheduler& scheduler, const Plan& plan, std::span<Job* const> jobs) {
  if (options_.most_tokens == 0) return false;
  plan_ = &plan;
  room_ = std::min(scheduler.room_for_drafts(), kMostDrafted);
  seats_.clear();
  bool any = false;
  for (Job* job : jobs) {
    job->draft.sent = 0;
    Seat& seat = seats_.emplace_back(Seat{.job = job, .generated = job->generated});
    if (job->done || job->generated == 0 || job->sequence.length() < job->draft.plain_until) continue;
    // The step gives one token more than it accepts.
    seat.most = std::min({options_.most_tokens, room_, job->request.max_tokens - job->generated - 1});
    any = any || seat.most > 0;
  }
  return any;
}

void Speculator::guess() {
  list_costs();
  const auto look_up_all = [&] {
    for (const Seat& seat : seats_) {
      if (seat.most > 0) look_up(*seat.job, odds_, seat.most, options_.adapts ? kLeastChance : 0);
    }
  };
  for (const Seat& seat : seats_) {
    if (seat.most > 0) catch_up(seat.job->draft, seat.job->sequence.tokens, odds_);
  }
  look_up_all();
  if (options_.drafter && step_costs_.size() > 1) {
    ask_drafter();
    look_up_all();
  }
  choose(0, 0);
}

void Speculator::list_costs() {
  const auto sequences = static_cast<int>(seats_.size());
  step_costs_.assign(options_.adapts && costs_.wants_plain(sequences) ? 1 : room_ + 1, 1);
  const std::span<const double> relative = costs_.relative(sequences);
  for (size_t rows = 1; options_.adapts && rows < step_costs_.size(); ++rows) {
    const bool odd = on_gpu_ && !std::has_single_bit(sequences + rows);
    step_costs_[rows] = relative[rows] + kMargin + (odd ? kOddShapeCost : 0);
  }
}

// Sets the offers' lengths, as if the drafter had added so many more guesses, and returns their rate.
double Speculator::choose(int rounds, double overhead) {
  offers_.resize(seats_.size());
  for (size_t index = 0; index < seats_.size(); ++index) {
    const Seat& seat = seats_[index];
    std::vector<float>& chances = offers_[index].chances;
    chances.clear();
    if (seat.most == 0) continue;
    for (const Guess& guess : seat.job->draft.guesses) chances.push_back(guess.chance);
    if (rounds == 0 || seat.hope == 0) continue;
    chances.resize(seat.kept);
    chances.resize(std::min(seat.most, seat.kept + rounds), seat.hope);
  }
  return choose_lengths(offers_, step_costs_, overhead);
}

void Speculator::send(Scheduler& scheduler) {
  std::vector<std::span<const int32_t>> drafts;
  for (size_t index = 0; index < seats_.size(); ++index)
    drafts.push_back(seats_[index].job->draft.ids().first(offers_[index].length));
  scheduler.add_drafts(drafts);
  for (size_t index = 0; index < seats_.size(); ++index)
    seats_[index].job->draft.sent = plan_->parts[index].drafted;
}

void Speculator::finish(Executor& executor, double ms) {
  if (plan_ == nullptr) return;
  for (const Seat& seat : seats_) {
    Job& job = *seat.job;
    const Draft& draft = job.draft;
    const int accepted = std::clamp(job.generated - seat.generated - 1, 0, draft.sent);
    job.drafted_tokens += draft.sent;
    job.accepted_tokens += accepted;
    job.draft_fault = draft.fault;
    drafted_tokens_ += draft.sent;
    accepted_tokens_ += accepted;
  }
  if (++steps_ > kWarmUpSteps && room_ > 0)
    costs_.record(static_cast<int>(seats_.size()), plan_->drafted(), ms);
  if (reads_hidden()) show_hidden(executor);
  plan_ = nullptr;
}

void Speculator::show_hidden(Executor& executor) {
  const size_t width = options_.drafter->hidden_width();
  hidden_.resize(plan_->output_rows.size() * width);
  if (!hidden_.empty()) executor.read_hidden(hidden_);
  for (size_t index = 0; index < seats_.size(); ++index) {
    const Job& job = *seats_[index].job;
    const Plan::Part& part = plan_->parts[index];
    const int picked = job.generated - seats_[index].generated;
    if (picked == 0 || job.done) continue;
    const int first = part.first_output + part.outputs - part.drafted - 1;
    options_.drafter->observe(job, std::span(hidden_).subspan(first * width, picked * width));
  }
}

void Speculator::fail() {
  if (std::exchange(plan_, nullptr) == nullptr) return;
  for (const Seat& seat : seats_) {
    Draft& draft = seat.job->draft;
    if (draft.sent > 0) draft.plain_until = seat.job->sequence.length() + std::exchange(draft.sent, 0) + 1;
  }
}

void Speculator::forget(const Job& job) {
  if (std::any_of(seats_.begin(), seats_.end(), [&](const Seat& seat) { return seat.job == &job; }))
    plan_ = nullptr;
  costs_.interrupt();
  if (options_.drafter) options_.drafter->forget(job);
}

}  // namespace isotone
