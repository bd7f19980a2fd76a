// The rows of each step. admission.cpp decides which sequences run, and finds their memory.
#include "schedule/scheduler.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace isotone {

Scheduler::Scheduler(const SchedulerOptions& options)
    : options_(options),
      pool_({.pages = options.pages,
             .blocks_per_page = options.blocks_per_page,
             .block_positions = kBlockPositions}),
      state_pools_(options.state, kBlockPositions),
      finished_(pool_, state_pools_) {
  options_.mixed_chunk = std::min(options.mixed_chunk, options.chunk);
  options_.max_sequences = std::min(options.max_sequences, options.max_outputs);
  if (options.state.slots > 0) options_.max_sequences = std::min(options_.max_sequences, options.state.slots);
}

const Plan& Scheduler::plan() {
  plan_.copies.clear();
  plan_.state_copies.window_blocks.clear();
  plan_.state_copies.slots.clear();
  plan_.tokens.clear();
  plan_.sequences.clear();
  plan_.output_rows.clear();
  plan_.parts.clear();
  admit();
  for (size_t index = 0; index < sequences_.size(); ++index) {
    if (!sequences_[index]->running || sequences_[index]->computed >= sequences_[index]->alone_until)
      continue;
    if (try_append(index, options_.chunk, options_.max_outputs)) return plan_;
    break;
  }
  share_chunk();
  int younger = running_;
  for (size_t index = 0; index < sequences_.size(); ++index) {
    const Sequence& sequence = *sequences_[index];
    if (!sequence.running) continue;
    // A row of logits is left for each of the others.
    const int outputs = options_.max_outputs - static_cast<int>(plan_.output_rows.size()) - --younger;
    if (sequence.share > 0 && !try_append(index, sequence.share, outputs)) break;
  }
  return plan_;
}

// The oldest prompt is sure of half, so none starves. The rest goes to those that are nearest their end.
void Scheduler::share_chunk() {
  prompts_.clear();
  for (Sequence* sequence : sequences_) {
    if (!sequence->running) continue;
    sequence->share = sequence->is_decoding() ? 1 : 0;
    if (sequence->computed + sequence->share < sequence->length()) prompts_.push_back(sequence);
  }
  if (prompts_.empty()) return;
  int left = running_ > 1 ? options_.mixed_chunk : options_.chunk;
  const auto give = [&](Sequence& sequence, int most) {
    const int rows = std::min(most, next_end(sequence) - sequence.computed - sequence.share);
    sequence.share += rows;
    left -= rows;
  };
  give(*prompts_[0], divide_up(left, 2));
  std::stable_sort(prompts_.begin(), prompts_.end(), [](const Sequence* one, const Sequence* other) {
    return one->length() - one->computed < other->length() - other->computed;
  });
  for (Sequence* sequence : prompts_) give(*sequence, left);
}

// How far the sequence's next step may go. Recurrent state can be saved only between steps.
int Scheduler::next_end(const Sequence& sequence) const {
  const std::vector<int>& stops = sequence.snapshot_at;
  const auto stop = std::upper_bound(stops.begin(), stops.end(), sequence.computed);
  return options_.state.slots > 0 && stop != stops.end() ? std::min(*stop, sequence.length())
                                                         : sequence.length();
}

// False if the sequence must wait.
bool Scheduler::try_append(size_t index, int most_rows, int most_outputs) {
  Sequence& sequence = *sequences_[index];
  const int end = std::min(next_end(sequence), sequence.first_output + most_outputs);
  const int rows = std::min(end - sequence.computed, most_rows);
  if (!find_room(index, rows)) return false;
  if (sequence.reused < 0) sequence.reused = sequence.computed;
  append(sequence, rows);
  return true;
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
                             .state = sequence.state.slot(),
                             .adapters = sequence.adapters.adapters});
  plan_.parts.push_back({.sequence = &sequence,
                         .first_output = first_output,
                         .outputs = static_cast<int>(plan_.output_rows.size()) - first_output});
}

int Scheduler::plan_ahead(int steps) {
  // Recurrent state could not be taken back from the steps that follow a stop.
  if (steps == 1 || options_.state.slots > 0 || std::ssize(plan_.parts) < running_) return 1;
  int needed = 0;
  int window_blocks = 0;
  for (size_t part = 0; part < plan_.parts.size(); ++part) {
    const Sequence& sequence = *plan_.parts[part].sequence;
    if (plan_.parts[part].outputs != 1 || sequence.computed + plan_.sequences[part].rows < sequence.length())
      return 1;
    needed += sequence.table.pages_needed(sequence.length(), sequence.length() + steps - 1);
    window_blocks += sequence.state.window_blocks_needed(plan_.sequences[part].rows + steps - 1);
  }
  while (window_blocks > state_pools_.window_blocks.free_pages()) {
    if (!finished_.drop_oldest_state()) return 1;
  }
  if (needed > pool_.free_pages() + pool_.kept_pages()) return 1;
  while (needed > pool_.free_pages()) finished_.drop_oldest_run();
  for (size_t part = 0; part < plan_.parts.size(); ++part) {
    Sequence& sequence = *plan_.parts[part].sequence;
    sequence.table.make_writable(sequence.length(), sequence.length() + steps - 1, plan_.copies);
    sequence.state.make_writable(plan_.sequences[part].rows + steps - 1, plan_.state_copies);
    plan_.sequences[part].blocks = sequence.table.blocks();
    plan_.sequences[part].window_blocks = sequence.state.window_blocks();
  }
  return steps;
}

void Scheduler::commit(size_t part, int accepted) {
  plan_.parts[part].sequence->advance(plan_.sequences[part].rows - plan_.parts[part].drafted + accepted);
}

void Scheduler::abandon() {
  for (size_t part = 0; part < plan_.parts.size(); ++part) {
    Sequence& sequence = *plan_.parts[part].sequence;
    sequence.alone_until = std::max(sequence.alone_until, sequence.computed + plan_.sequences[part].rows);
    sequence.state.spoil();
    sequence.fall_back(sequence.computed);
  }
}

}  // namespace isotone
