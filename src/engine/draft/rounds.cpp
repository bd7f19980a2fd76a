// Asks the drafter for one more guess at a time, for as long as that is expected to pay.
#include <algorithm>

#include "engine/draft/speculator.h"

namespace isotone {
namespace {

constexpr double kAssumedRoundCost = 0.1;  // of a plain step
// So many tokens of a prompt take the drafter about as long as a round.
constexpr int kCpuReadPerRound = 10;
constexpr int kGpuReadPerRound = 100;
constexpr int kWarmUpRounds = 5;
constexpr int kForesight = 4;  // rounds, since one draft may not pay where several do
constexpr float kHopeWhenProbing = 0.9F;
constexpr float kLeastRoundChance = 0.1F;

}  // namespace

// The drafter takes over from the first guess that it is likely to beat.
void Speculator::choose_whom_to_ask(double round_cost) {
  const int read_per_round = on_gpu_ ? kGpuReadPerRound : kCpuReadPerRound;
  for (Seat& seat : seats_) {
    Draft& draft = seat.job->draft;
    if (seat.most == 0 || !draft.fault.empty()) continue;
    const int reading_rounds = options_.drafter->unread(*seat.job) / read_per_round;
    const double reading = reading_rounds * round_cost;
    if (options_.adapts && !reading_pays(reading, seat.generated, seat.job->request.max_tokens)) continue;
    seat.reads = reading_rounds > 1;
    float hope = odds_.chance(GuessKind::of_unmade(), draft.leaning);
    if (++draft.unasked_steps > draft.patience || !options_.adapts) hope = std::max(hope, kHopeWhenProbing);
    while (seat.kept < draft.size() && draft.guesses[seat.kept].chance >= hope) ++seat.kept;
    if (seat.kept < (reads_hidden() ? 1 : seat.most)) seat.hope = hope;
  }
}

bool Speculator::another_round_pays(double spent, double round_cost) {
  const double without = choose(0, spent);
  for (int rounds = 1; rounds <= kForesight; ++rounds) {
    if (choose(rounds, spent + rounds * round_cost) > without) return true;
  }
  return false;
}

void Speculator::ask_drafter() {
  const std::optional<double> round_ms = round_ms_.typical(costs_.steps());
  const double round_cost =
      round_ms && costs_.plain_ms() > 0 ? *round_ms / costs_.plain_ms() : kAssumedRoundCost;
  choose_whom_to_ask(round_cost);
  const bool reads =
      std::any_of(seats_.begin(), seats_.end(), [](const Seat& seat) { return seat.reads && seat.hope > 0; });
  for (double spent = 0; !options_.adapts || another_round_pays(spent, round_cost); spent += round_cost) {
    const Stopwatch duration;
    if (!run_round()) break;
    if (++rounds_ > kWarmUpRounds && !reads) round_ms_.add(duration.ms(), costs_.steps());
  }
}

// False if it added no guess.
bool Speculator::run_round() {
  std::vector<Job*> jobs;
  for (const Seat& seat : seats_) {
    if (seat.hope == 0) continue;
    seat.job->draft.cut(seat.kept);
    jobs.push_back(seat.job);
  }
  if (jobs.empty()) return false;
  std::vector<Suggestion> suggestions(jobs.size());
  try {
    options_.drafter->suggest(jobs, suggestions);
  } catch (const std::exception& error) {
    for (Job* job : jobs) {
      job->draft.fault = error.what();
      options_.drafter->forget(*job);
    }
    return false;
  }
  bool added = false;
  auto next = suggestions.begin();
  for (Seat& seat : seats_) {
    if (seat.hope == 0) continue;
    Draft& draft = seat.job->draft;
    const Suggestion suggestion = *next++;
    const bool useful = suggestion.id >= 0 && !seat.job->is_stop(suggestion.id);
    if (useful) {
      draft.add(suggestion.id, GuessKind::of_suggestion(suggestion.probability), odds_);
      if (draft.unasked_steps > draft.patience) draft.patience *= 2;
      draft.unasked_steps = 0;
      seat.kept = draft.size();
      added = true;
    }
    if (!useful || seat.kept == seat.most || (options_.adapts && draft.chance() < kLeastRoundChance))
      seat.hope = 0;
  }
  return added;
}

}  // namespace isotone
