// Rows for guessed tokens, which follow each sequence's own in a step and count only once they are accepted.
#include <algorithm>

#include "schedule/scheduler.h"

namespace isotone {
namespace {

// Recurrent state needs a slot for each drafted row. The rest of the pool is left to kept prefixes.
constexpr int kSlotsForEachDrafted = 4;

}  // namespace

int Scheduler::room_for_drafts() const {
  if (std::ssize(plan_.parts) < running_) return 0;
  const bool recurrent = options_.state.slots > 0;
  for (const Plan::Part& part : plan_.parts) {
    const Sequence& sequence = *part.sequence;
    if (!sequence.is_decoding() || sequence.computed < sequence.alone_until) return 0;
    if (recurrent && !sequence.snapshot_at.empty() && sequence.snapshot_at.back() > sequence.computed)
      return 0;
  }
  const int room = options_.max_outputs - running_;
  return recurrent ? std::min(room, options_.state.slots / kSlotsForEachDrafted) : room;
}

// Only kept prefixes give way to a draft. Returns for how many rows there is memory.
int Scheduler::find_draft_room(Sequence& sequence, int rows) {
  const int length = sequence.length();
  for (; rows > 0; --rows) {
    while (!sequence.state.has_draft_room(rows) && finished_.drop_oldest_state()) continue;
    if (!sequence.state.has_draft_room(rows) || !free_pages_for(sequence.table, length, length + rows))
      continue;
    sequence.table.make_writable(length, length + rows, plan_.copies);
    sequence.state.make_draft_writable(rows, plan_.state_copies);
    break;
  }
  return rows;
}

void Scheduler::add_drafts(std::span<const std::span<const int32_t>> drafts) {
  plan_.tokens.clear();
  plan_.output_rows.clear();
  for (size_t index = 0; index < plan_.parts.size(); ++index) {
    Plan::Part& part = plan_.parts[index];
    Sequence& sequence = *part.sequence;
    part.drafted = find_draft_room(sequence, static_cast<int>(drafts[index].size()));
    part.first_output = static_cast<int>(plan_.tokens.size());
    part.outputs = 1 + part.drafted;
    plan_.tokens.push_back(sequence.tokens.back());
    plan_.tokens.insert(plan_.tokens.end(), drafts[index].begin(), drafts[index].begin() + part.drafted);
    for (int row = 0; row < part.outputs; ++row) plan_.output_rows.push_back(part.first_output + row);
    StepSequence& rows = plan_.sequences[index];
    rows.first_row = part.first_output;
    rows.rows = part.outputs;
    rows.blocks = sequence.table.blocks();
    rows.window_blocks = sequence.state.window_blocks();
    rows.saved_states = sequence.state.saved_slots();
  }
}

}  // namespace isotone
