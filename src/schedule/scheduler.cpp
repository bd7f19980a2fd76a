#include "schedule/scheduler.h"

#include <algorithm>
#include <utility>

namespace isotone {
namespace {

void give_up_pages(Sequence& sequence) {
  sequence.computed = 0;
  sequence.table.truncate(0);
}

}  // namespace

void Sequence::advance(int rows) {
  computed += rows;
  first_output = std::max(first_output, computed);
}

void Sequence::rewind(int position) {
  tokens.resize(position);
  computed = std::min(computed, position);
  first_output = std::min(first_output, position);
  table.truncate(computed);
}

Scheduler::Scheduler(const SchedulerOptions& options)
    : options_(options),
      pool_({.pages = options.pages,
             .blocks_per_page = options.blocks_per_page,
             .block_positions = kBlockPositions}),
      finished_(options.kept_sequences) {}

void Scheduler::add(Sequence& sequence) {
  sequence.table = PageTable(pool_);
  sequences_.push_back(&sequence);
}

void Scheduler::remove(Sequence& sequence) {
  std::erase(sequences_, &sequence);
  sequence.table.truncate(sequence.computed);
  finished_.keep(std::span(sequence.tokens).first(sequence.computed), std::move(sequence.table));
}

const Plan& Scheduler::plan() {
  plan_.copies.clear();
  plan_.tokens.clear();
  plan_.sequences.clear();
  plan_.output_rows.clear();
  plan_.parts.clear();
  int chunk = options_.chunk;
  for (size_t index = 0; index < sequences_.size(); ++index) {
    Sequence& sequence = *sequences_[index];
    const int outputs = options_.max_outputs - static_cast<int>(plan_.output_rows.size());
    if (outputs == 0) break;
    const int pending = sequence.length() - sequence.computed;
    const bool decoding = pending == 1 && sequence.computed > 0 && sequence.first_output <= sequence.computed;
    if (pending == 0 || (chunk == 0 && !decoding)) continue;

    if (sequence.table.blocks().empty() && sequence.reuse_prefix) adopt_prefix(sequence);
    if (!find_pages(index)) break;
    if (sequence.reused < 0) sequence.reused = sequence.computed;
    const int end = std::min(sequence.length(), sequence.first_output + outputs);
    const int rows = decoding ? 1 : std::min(end - sequence.computed, chunk);
    if (!decoding) chunk -= rows;
    append(sequence, rows);
  }
  return plan_;
}

int Scheduler::plan_ahead(int steps) {
  if (steps == 1 || plan_.parts.size() < sequences_.size()) return 1;
  int needed = 0;
  for (size_t part = 0; part < plan_.parts.size(); ++part) {
    const Sequence& sequence = *plan_.parts[part].sequence;
    if (plan_.parts[part].outputs != 1 || sequence.computed + plan_.sequences[part].rows < sequence.length())
      return 1;
    needed += sequence.table.pages_needed(sequence.length(), sequence.length() + steps - 1);
  }
  if (needed > pool_.free_pages()) return 1;
  for (size_t part = 0; part < plan_.parts.size(); ++part) {
    Sequence& sequence = *plan_.parts[part].sequence;
    sequence.table.make_writable(sequence.length(), sequence.length() + steps - 1, plan_.copies);
    plan_.sequences[part].blocks = sequence.table.blocks();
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
    match.consider(other->table, std::span(other->tokens).first(other->computed), wanted);
  }
  if (match.positions == 0) return;
  sequence.table = match.table->share(match.positions);
  sequence.computed = match.positions;
}

// A sequence takes pages for all its known tokens at once, so one that cannot finish does not start.
bool Scheduler::find_pages(size_t index) {
  Sequence& sequence = *sequences_[index];
  size_t youngest = sequences_.size() - 1;
  while (sequence.table.pages_needed(sequence.computed, sequence.length()) > pool_.free_pages()) {
    if (finished_.drop_oldest()) continue;
    if (youngest == index) {
      // Left to wait on a shared page, it would make the page's writer copy it.
      if (sequence.reused < 0) give_up_pages(sequence);
      return false;
    }
    give_up_pages(*sequences_[youngest--]);
  }
  sequence.table.make_writable(sequence.computed, sequence.length(), plan_.copies);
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
                             .blocks = sequence.table.blocks()});
  plan_.parts.push_back({.sequence = &sequence,
                         .first_output = first_output,
                         .outputs = static_cast<int>(plan_.output_rows.size()) - first_output});
}

}  // namespace isotone
