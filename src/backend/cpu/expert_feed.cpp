#include "backend/cpu/expert_feed.h"

#include <algorithm>

namespace isotone::cpu {
namespace {

// The experts that may be loading, or loaded and not yet used.
constexpr int kLeastWindow = 16;
constexpr int kMostWindow = 64;
// A wave frees its slots only when it ends, so it takes few of those.
constexpr int kWaveMisses = 4;

}  // namespace

ExpertFeed::ExpertFeed(const Program& program, const Placement& placement)
    : slots_(program, placement), layers_(slots_.layers()) {
  for (const Operation& operation : program.operations) {
    if (const auto* experts = std::get_if<Experts>(&operation.action))
      sees_every_token_.push_back(program.values[experts->input].rows == Rows::tokens);
  }
}

void ExpertFeed::run(const Job& job) {
  begin(job);
  const auto count = static_cast<int>(wanted_.size());
  for (int first = 0; first < count;) {
    load_more();
    const int end = find_wave(first);
    if (end == first) {
      // Outputs are added in order, but the rest of a later expert's work need not wait.
      if (!expand_arrived(job, first + 1, count, kWaveMisses)) slots_.finish_load(wanted_[first].key);
      continue;
    }
    expand_arrived(job, first, end, count);
    job.contract(job.experts.subspan(first, end - first));
    for (; first < end; ++first) {
      slots_.release(wanted_[first].key);
      wanted_[first].leased = false;
      misses_ -= wanted_[first].missed ? 1 : 0;
    }
  }
  load_ahead();
}

void ExpertFeed::end_step() {
  // From the back, so that queued reads are cancelled before they begin.
  for (; !ahead_.empty(); ahead_.pop_back()) slots_.abandon(ahead_.back());
  for (; !wanted_.empty(); wanted_.pop_back()) {
    if (wanted_.back().leased) slots_.abandon(wanted_.back().key);
  }
}

// Leases the residents, but leaves a slot for the others to pass through.
void ExpertFeed::begin(const Job& job) {
  wanted_.clear();
  for (const int expert : job.experts) {
    wanted_.push_back(
        {.key = {job.layer, expert}, .tokens = job.first_tokens[expert + 1] - job.first_tokens[expert]});
  }
  next_ = 0;
  misses_ = 0;
  for (; !ahead_.empty(); ahead_.pop_back()) {
    const ExpertKey key = ahead_.back();
    const auto found = std::ranges::lower_bound(wanted_, key, {}, &Wanted::key);
    if (found == wanted_.end() || found->key != key) {
      slots_.abandon(key);
      continue;
    }
    found->leased = found->missed = true;
    ++misses_;
  }
  int spare = slots_.available() - 1;
  slots_.with_residency([&](ExpertResidency& residency) {
    residency.advance(job.layer, job.rows);
    for (Wanted& wanted : wanted_) {
      if (wanted.missed) {
        residency.count_miss(wanted.key, wanted.tokens);
      } else if (residency.contains(wanted.key) && spare-- > 0) {
        residency.look_up(wanted.key, wanted.tokens);
        residency.lease(wanted.key);
        wanted.leased = true;
      }
    }
  });
  // Rows that choose most of this layer's experts will choose most of the next one's.
  const int next = job.layer + 1;
  const bool crowded = 4 * std::ssize(wanted_) >= 3 * layers_[job.layer].experts;
  next_ahead_ = {.layer = crowded && next < std::ssize(layers_) && sees_every_token_[next] ? next : -1};
}

void ExpertFeed::load_more() {
  for (; next_ < std::ssize(wanted_); ++next_) {
    Wanted& wanted = wanted_[next_];
    if (wanted.leased) continue;
    // Prefetched experts may fill the window before an earlier one that was evicted meanwhile.
    const bool is_first = next_ == 0 || !wanted_[next_ - 1].leased;
    if ((misses_ >= window() && !is_first) || slots_.available() == 0) return;
    const bool hit = slots_.with_residency(
        [&](ExpertResidency& residency) { return residency.look_up(wanted.key, wanted.tokens); });
    wanted.leased = slots_.acquire(wanted.key);
    wanted.missed = !hit;
    misses_ += hit ? 0 : 1;
  }
  load_ahead();
}

// Keeps the disk busy through the next layer's attention.
void ExpertFeed::load_ahead() {
  if (next_ahead_.layer < 0) return;
  for (; next_ahead_.expert < layers_[next_ahead_.layer].experts; ++next_ahead_.expert) {
    if (slots_.contains(next_ahead_)) continue;
    if (misses_ + std::ssize(ahead_) >= window() || slots_.available() <= 1) return;
    if (slots_.acquire(next_ahead_)) ahead_.push_back(next_ahead_);
  }
}

int ExpertFeed::window() const { return std::clamp(slots_.capacity() / 4, kLeastWindow, kMostWindow); }

// The end of the experts from the `first` that are ready.
int ExpertFeed::find_wave(int first) const {
  int end = first;
  for (int misses = 0; end < std::ssize(wanted_) && misses < kWaveMisses; ++end) {
    if (!wanted_[end].leased || !slots_.has_arrived(wanted_[end].key)) break;
    misses += wanted_[end].missed ? 1 : 0;
  }
  return end;
}

// False if there were none to expand.
bool ExpertFeed::expand_arrived(const Job& job, int first, int end, int most) {
  wave_.clear();
  for (int index = first; index < end && std::ssize(wave_) < most; ++index) {
    Wanted& wanted = wanted_[index];
    if (wanted.expanded || !wanted.leased || !slots_.has_arrived(wanted.key)) continue;
    slots_.finish_load(wanted.key);
    wanted.expanded = true;
    wave_.push_back(wanted.key.expert);
  }
  if (!wave_.empty()) job.expand(wave_);
  return !wave_.empty();
}

}  // namespace isotone::cpu
