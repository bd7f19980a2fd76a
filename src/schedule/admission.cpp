// Which sequences run, what they start from, and where their memory comes from.
#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "schedule/scheduler.h"

namespace isotone {
namespace {

// Fewer positions than this are computed again, rather than waited for or given a snapshot.
constexpr int kLeastSaving = 16;

}  // namespace

void Scheduler::add(Sequence& sequence) {
  sequence.table = PageTable(pool_);
  sequence.state = SequenceState(state_pools_);
  sequences_.push_back(&sequence);
}

void Scheduler::remove(Sequence& sequence) {
  if (sequence.running) stop(sequence);
  std::erase(sequences_, &sequence);
}

// Hands what the sequence has computed to the prefix cache.
void Scheduler::stop(Sequence& sequence) {
  sequence.running = false;
  --running_;
  for (Sequence* other : sequences_) {
    if (other->leader == &sequence) other->leader = nullptr;
  }
  keep(std::span(sequence.tokens).first(sequence.computed), std::exchange(sequence.table, PageTable(pool_)),
       std::exchange(sequence.state, SequenceState(state_pools_)), sequence.adapters.key);
}

void Scheduler::keep(std::span<const int32_t> tokens, PageTable table, SequenceState state,
                     const std::string& variant) {
  finished_.keep(tokens, table, state, variant);
  table = {};
  state = {};
  const int own_pages = divide_up(static_cast<int>(tokens.size()), pool_.page_positions());
  // A sequence that leaves nothing, such as one that failed, must not push out a long one.
  if (own_pages == 0) return;
  while (pool_.kept_pages() > std::max(options_.kept_pages, own_pages)) finished_.drop_oldest_run();
  while (keeps_too_many_window_blocks() && finished_.drop_oldest_state()) continue;
}

bool Scheduler::keeps_too_many_window_blocks() const {
  if (options_.kept_window_share == 0) return false;
  const int window = divide_up(options_.state.window, kBlockPositions) + 1;
  const auto earned =
      static_cast<int>(options_.kept_window_share * pool_.kept_pages() * options_.blocks_per_page);
  // A running sequence may hold a snapshot as well as its own window.
  return state_pools_.window_blocks.used_pages() > std::max(earned, 2 * window) + running_ * 2 * window;
}

Prefix Scheduler::find(std::span<const int32_t> tokens, const std::string& variant) {
  Prefix prefix = finished_.find(tokens, variant);
  for (const Sequence* other : sequences_) {
    if (!other->running || other->adapters.key != variant) continue;
    const int known = common_length(std::span(other->tokens).first(other->computed), tokens);
    if (known > prefix.known) {
      prefix.known = known;
      prefix.table = other->table.share(known);
    }
    if (const int resumable = other->state.resumable(known); resumable > prefix.resumable) {
      prefix.resumable = resumable;
      prefix.state = other->state.share(resumable);
    }
  }
  return prefix;
}

void Scheduler::admit() {
  for (Sequence* sequence : sequences_) {
    if (running_ == options_.max_sequences) return;
    if (sequence->running) continue;
    const Sequence* leader = sequence->leader;
    if (leader != nullptr && leader->computed < std::min(sequence->follows_until, leader->length())) continue;
    // Nobody overtakes a sequence that lacks room, or a long one might never have it.
    if (!try_start(*sequence)) return;
  }
}

// False if it lacks room. A sequence that cannot finish its prompt does not start.
bool Scheduler::try_start(Sequence& sequence) {
  Prefix prefix =
      find(sequence.reuse_prefix ? sequence.reusable() : std::span<const int32_t>(), sequence.adapters.key);
  if (sequence.reuse_prefix && find_leader(sequence, prefix.resumable)) return true;
  prefix.table.truncate(prefix.resumable);
  int claimed = prefix.table.pages_claimed(prefix.resumable, sequence.length());
  for (const Sequence* other : sequences_) {
    if (other->running) claimed += other->table.pages_claimed(other->computed, other->length());
  }
  if (claimed > pool_.free_pages() + pool_.kept_pages()) return false;
  // Where one prompt has left another, more are likely to.
  if (prefix.known - prefix.resumable >= kLeastSaving) sequence.want_snapshot(prefix.known);
  sequence.table = std::move(prefix.table);
  sequence.state = std::move(prefix.state);
  sequence.state.take_snapshot();
  sequence.computed = prefix.resumable;
  sequence.running = true;
  ++running_;
  return true;
}

// Makes the sequence wait for the running one that is about to compute the most of its start, if any.
bool Scheduler::find_leader(Sequence& sequence, int resumable) {
  Sequence* leader = nullptr;
  int most = resumable + kLeastSaving - 1;
  for (Sequence* other : sequences_) {
    if (!other->running || other->length() <= most || other->adapters.key != sequence.adapters.key) continue;
    const int common = common_length(other->tokens, sequence.reusable());
    if (common <= std::max(most, other->computed)) continue;
    leader = other;
    most = common;
  }
  sequence.leader = leader;
  sequence.follows_until = most;
  if (leader != nullptr) leader->want_snapshot(most);
  return leader != nullptr;
}

// A sequence takes pages for all its known tokens at once.
bool Scheduler::find_room(size_t index, int rows) {
  Sequence& sequence = *sequences_[index];
  size_t youngest = sequences_.size() - 1;
  while (!free_pages_for(sequence.table, sequence.computed, sequence.length()) ||
         !free_state_for(sequence.state, rows)) {
    while (youngest > index && !sequences_[youngest]->running) --youngest;
    if (youngest == index) return false;
    Sequence& victim = *sequences_[youngest];
    stop(victim);
    victim.computed = 0;
    ++preemptions_;
  }
  sequence.table.make_writable(sequence.computed, sequence.length(), plan_.copies);
  sequence.state.make_writable(rows, plan_.state_copies);
  return true;
}

// Drops kept prefixes, but none if that cannot be enough.
bool Scheduler::free_pages_for(const PageTable& table, int begin, int end) {
  if (table.pages_claimed(begin, end) > pool_.free_pages() + pool_.kept_pages()) return false;
  while (table.pages_needed(begin, end) > pool_.free_pages()) finished_.drop_oldest_run();
  return true;
}

// Drops the states of kept prefixes, and then snapshots, of whichever sequence has the most.
bool Scheduler::free_state_for(const SequenceState& state, int rows) {
  while (!state.has_room(rows)) {
    if (finished_.drop_oldest_state()) continue;
    Sequence& richest = **std::max_element(sequences_.rbegin(), sequences_.rend(),
                                           [](const Sequence* one, const Sequence* other) {
                                             return one->state.snapshots() < other->state.snapshots();
                                           });
    if (richest.state.snapshots() == 0) return false;
    richest.state.drop_snapshot();
  }
  return true;
}

bool Scheduler::claim_pages(PageTable& table, int begin, int end, std::vector<BlockCopy>& copies) {
  if (!free_pages_for(table, begin, end)) return false;
  table.make_writable(begin, end, copies);
  return true;
}

bool Scheduler::claim_state(SequenceState& state, int position) {
  state = SequenceState(state_pools_);
  while (!state.claim(position)) {
    if (!finished_.drop_oldest_state()) return false;
  }
  return true;
}

}  // namespace isotone
