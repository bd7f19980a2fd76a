// Turns sequences into steps. Every decoding sequence gets a row, and prompts share one chunk, oldest
// first. When pages, window blocks or state slots run out, the youngest gives its own up, and computes
// them again later.
#pragma once

#include <cstdint>
#include <vector>

#include "cache/prefix_cache.h"
#include "program/step.h"

namespace isotone {

struct SchedulerOptions {
  int chunk = 512;       // the most prompt tokens in a step
  int max_outputs = 64;  // the most rows of logits in a step
  int pages = 0;         // enough for the longest sequence
  int blocks_per_page = 1;
  int kept_sequences = 4;  // finished ones whose pages wait for a prompt that continues them
  StateShape state;        // enough for one step of one sequence

  int max_rows() const { return chunk + max_outputs; }
};

// Its owner sets the first four members, and may append tokens between steps.
struct Sequence {
  std::vector<int32_t> tokens;
  int first_output = 0;  // logits are wanted from this position on; it advances as they are given
  bool reuse_prefix = true;
  int snapshot_at = 0;  // a position to which a rewind, or another prompt, is likely to return

  int computed = 0;     // positions that the cache holds
  int reused = -1;      // positions found in the cache when it first ran
  int alone_until = 0;  // it has its steps to itself until it has computed so many
  PageTable table;
  SequenceState state;

  int length() const { return static_cast<int>(tokens.size()); }
  // Records that the cache holds so many more positions.
  void advance(int rows);
  // Forgets every token from `position` on. Its state may have to go further back, and catch up.
  void rewind(int position);
};

struct Plan {
  // What one of step().sequences stands for.
  struct Part {
    Sequence* sequence = nullptr;
    int first_output = 0;  // index into output_rows
    int outputs = 0;
  };

  std::vector<BlockCopy> copies;  // to make before the step, in order
  StateCopies state_copies;       // likewise
  std::vector<int32_t> tokens;
  std::vector<StepSequence> sequences;
  std::vector<int32_t> output_rows;
  std::vector<Part> parts;

  Step step() const { return {.tokens = tokens, .sequences = sequences, .output_rows = output_rows}; }
};

class Scheduler {
 public:
  explicit Scheduler(const SchedulerOptions& options);

  // The sequence stays at its address until remove().
  void add(Sequence& sequence);
  // Not between plan() and commit().
  void remove(Sequence& sequence);

  // The next step, valid until the next call. It is empty only if every token is computed.
  const Plan& plan();
  // Gives the plan's sequences pages for `steps` steps in all, each later one adding a token to every
  // sequence. Returns `steps`, or 1 if some sequence is not ready for that, if pages are short, or if there
  // is recurrent state.
  int plan_ahead(int steps);
  // Records that one part of the plan has run.
  void commit(size_t part);
  // Records that the plan's copies were made but its step failed, which leaves recurrent state half
  // updated. Each sequence goes back to its snapshot or its start, and then tries its rows alone.
  void abandon();

 private:
  void adopt_prefix(Sequence& sequence);
  bool try_append(size_t index, int& chunk);
  bool find_room(size_t index, int rows);
  bool drop_snapshot();
  void append(Sequence& sequence, int rows);

  SchedulerOptions options_;
  PagePool pool_;
  StatePools state_pools_;
  PrefixCache finished_;
  std::vector<Sequence*> sequences_;  // oldest first
  Plan plan_;
};

}  // namespace isotone
