#include "schedule/scheduler.h"

#include <algorithm>
#include <utility>

namespace isotone {
namespace {

// Keeps as much of the first `position` positions as the state allows.
void fall_back(Sequence& sequence, int position) {
  sequence.computed = sequence.state.resumable(position);
  sequence.state = sequence.state.share(sequence.computed);
  sequence.table.truncate(sequence.computed);
}

bool is_decoding(const Sequence& sequence) {
  return sequence.length() - sequence.computed == 1 && sequence.computed > 0 &&
         sequence.first_output <= sequence.computed;
}

}  // namespace

void Sequence::advance(int rows) {
  computed += rows;
  first_output = std::max(first_output, computed);
  state.advance(rows, snapshot_at);
}

void Sequence::rewind(int position) {
  tokens.resize(position);
  first_output = std::min(first_output, position);
  alone_until = std::min(alone_until, position);
  fall_back(*this, std::min(computed, position));
}

Scheduler::Scheduler(const SchedulerOptions& options)
    : options_(options),
      pool_({.pages = options.pages,
             .blocks_per_page = options.blocks_per_page,
             .block_positions = kBlockPositions}),
      state_pools_(options.state, kBlockPositions),
      finished_(options.kept_sequences) {}

void Scheduler::add(Sequence& sequence) {
  sequence.table = PageTable(pool_);
  sequence.state = SequenceState(state_pools_);
  sequences_.push_back(&sequence);
}

void Scheduler::remove(Sequence& sequence) {
  std::erase(sequences_, &sequence);
  sequence.table.truncate(sequence.computed);
  finished_.keep(std::span(sequence.tokens).first(sequence.computed), std::move(sequence.table),
                 std::exchange(sequence.state, {}));
}

const Plan& Scheduler::plan() {
  plan_.copies.clear();
  plan_.state_copies.window_blocks.clear();
  plan_.state_copies.slots.clear();
  plan_.tokens.clear();
  plan_.sequences.clear();
  plan_.output_rows.clear();
  plan_.parts.clear();
  int chunk = options_.chunk;
  for (size_t index = 0; index < sequences_.size(); ++index) {
    if (sequences_[index]->computed >= sequences_[index]->alone_until) continue;
    if (try_append(index, chunk)) return plan_;
    break;
  }
  for (size_t index = 0; index < sequences_.size(); ++index) {
    if (std::cmp_equal(plan_.output_rows.size(), options_.max_outputs)) break;
    const Sequence& sequence = *sequences_[index];
    if (sequence.computed == sequence.length() || (chunk == 0 && !is_decoding(sequence))) continue;
    if (!try_append(index, chunk)) break;
  }
  return plan_;
}

void Scheduler::abandon() {
  for (size_t part = 0; part < plan_.parts.size(); ++part) {
    Sequence& sequence = *plan_.parts[part].sequence;
    sequence.alone_until = std::max(sequence.alone_until, sequence.computed + plan_.sequences[part].rows);
    sequence.state.spoil();
    fall_back(sequence, sequence.computed);
  }
}

// Takes the rows of a prompt from `chunk`. False if the sequence must wait.
bool Scheduler::try_append(size_t index, int& chunk) {
  Sequence& sequence = *sequences_[index];
  const bool decoding = is_decoding(sequence);
  const bool starting = sequence.table.blocks().empty();
  if (starting && sequence.reuse_prefix) adopt_prefix(sequence);

  const int outputs = options_.max_outputs - static_cast<int>(plan_.output_rows.size());
  int end = std::min(sequence.length(), sequence.first_output + outputs);
  // Recurrent state can be saved only between steps.
  if (state_pools_.recurrent && sequence.computed < sequence.snapshot_at)
    end = std::min(end, sequence.snapshot_at);
  const int rows = decoding ? 1 : std::min(end - sequence.computed, chunk);
  if (!find_room(index, rows)) {
    // What it has just adopted may be about to change in place, or would make its writer copy it.
    if (starting) fall_back(sequence, 0);
    return false;
  }
  if (sequence.reused < 0) sequence.reused = sequence.computed;
  if (!decoding) chunk -= rows;
  append(sequence, rows);
  return true;
}

int Scheduler::plan_ahead(int steps) {
  // Recurrent state could not be taken back from the steps that follow a stop.
  if (steps == 1 || state_pools_.recurrent || plan_.parts.size() < sequences_.size()) return 1;
  int needed = 0;
  int window_blocks = 0;
  for (size_t part = 0; part < plan_.parts.size(); ++part) {
    const Sequence& sequence = *plan_.parts[part].sequence;
    if (plan_.parts[part].outputs != 1 || sequence.computed + plan_.sequences[part].rows < sequence.length())
      return 1;
    needed += sequence.table.pages_needed(sequence.length(), sequence.length() + steps - 1);
    window_blocks += sequence.state.window_blocks_needed(plan_.sequences[part].rows + steps - 1);
  }
  if (needed > pool_.free_pages() || window_blocks > state_pools_.window_blocks.free_pages()) return 1;
  for (size_t part = 0; part < plan_.parts.size(); ++part) {
    Sequence& sequence = *plan_.parts[part].sequence;
    sequence.table.make_writable(sequence.length(), sequence.length() + steps - 1, plan_.copies);
    sequence.state.make_writable(plan_.sequences[part].rows + steps - 1, plan_.state_copies);
    plan_.sequences[part].blocks = sequence.table.blocks();
    plan_.sequences[part].window_blocks = sequence.state.window_blocks();
  }
  return steps;
}

void Scheduler::commit(size_t part) { plan_.parts[part].sequence->advance(plan_.sequences[part].rows); }

void Scheduler::adopt_prefix(Sequence& sequence) {
  // A position whose logits are wanted must run, even if its keys and values are known.
  const auto wanted =
      std::span(sequence.tokens).first(std::min(sequence.first_output, sequence.length() - 1));
  PrefixMatch match = finished_.find(wanted);
  for (const Sequence* other : sequences_) {
    match.consider(other->table, other->state, std::span(other->tokens).first(other->computed), wanted);
  }
  if (match.positions == 0) return;
  sequence.table = match.table->share(match.positions);
  sequence.state = match.state->share(match.positions);
  sequence.computed = match.positions;
}

// A sequence takes pages for all its known tokens at once, so one that cannot finish does not start.
bool Scheduler::find_room(size_t index, int rows) {
  Sequence& sequence = *sequences_[index];
  size_t youngest = sequences_.size() - 1;
  while (sequence.table.pages_needed(sequence.computed, sequence.length()) > pool_.free_pages() ||
         !sequence.state.has_room(rows)) {
    if (finished_.drop_oldest() || (!sequence.state.has_room(rows) && drop_snapshot())) continue;
    if (youngest == index) return false;
    fall_back(*sequences_[youngest--], 0);
  }
  sequence.table.make_writable(sequence.computed, sequence.length(), plan_.copies);
  sequence.state.make_writable(rows, plan_.state_copies);
  return true;
}

// The youngest goes first. False if no running sequence has one.
bool Scheduler::drop_snapshot() {
  return std::any_of(sequences_.rbegin(), sequences_.rend(),
                     [](Sequence* sequence) { return sequence->state.drop_snapshot(); });
}

void Scheduler::append(Sequence& sequence, int rows) {
  const int first_row = static_cast<int>(plan_.tokens.size());
  const int first_output = static_cast<int>(plan_.output_rows.size());
  for (int row = 0; row < rows; ++row) {
    plan_.tokens.push_back(sequence.tokens[sequence.computed + row]);
    if (sequence.computed + row >= sequence.first_output) plan_.output_rows.push_back(first_row + row);
  }
  plan_.sequences.push_back({.first_row = first_row,
                             .rows = rows,
                             .first_position = sequence.computed,
                             .blocks = sequence.table.blocks(),
                             .window_blocks = sequence.state.window_blocks(),
                             .state = sequence.state.slot()});
  plan_.parts.push_back({.sequence = &sequence,
                         .first_output = first_output,
                         .outputs = static_cast<int>(plan_.output_rows.size()) - first_output});
}

}  // namespace isotone
