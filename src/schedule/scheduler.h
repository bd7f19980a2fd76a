// Turns sequences into steps. They start in order of arrival, as the cache has room for them. Every
// decoding sequence gets a row, and prompts share one chunk. When pages, window blocks or state slots
// run out, kept prefixes give way, and then the youngest sequence, which computes again what it lost.
#pragma once

#include <cstdint>
#include <limits>
#include <vector>

#include "program/step.h"
#include "schedule/sequence.h"

namespace isotone {

struct SchedulerOptions {
  static constexpr int kNoLimit = std::numeric_limits<int>::max();

  int chunk = 512;             // the most prompt tokens in a step
  int mixed_chunk = kNoLimit;  // the same while several sequences are running
  int max_outputs = 64;        // the most rows of logits in a step
  int max_sequences = kNoLimit;
  int pages = 0;  // enough for the longest sequence
  int blocks_per_page = 1;
  int kept_pages = kNoLimit;  // the most that finished sequences hold, unless the last alone has more
  StateShape state;           // enough for one step of one sequence
  // If above zero, finished sequences hold at most so many window blocks for each of their blocks, or two
  // windows.
  double kept_window_share = 0;

  int max_rows() const { return chunk + max_outputs; }
};

struct Plan {
  // What one of step().sequences stands for.
  struct Part {
    Sequence* sequence = nullptr;
    int first_output = 0;  // index into output_rows
    int outputs = 0;
    int drafted = 0;  // its last rows, whose tokens are guesses
  };

  std::vector<BlockCopy> copies;  // to make before the step, in order
  StateCopies state_copies;       // likewise
  std::vector<int32_t> tokens;
  std::vector<StepSequence> sequences;
  std::vector<int32_t> output_rows;
  std::vector<Part> parts;

  Step step() const { return {.tokens = tokens, .sequences = sequences, .output_rows = output_rows}; }
  int drafted() const {
    int rows = 0;
    for (const Part& part : parts) rows += part.drafted;
    return rows;
  }
};

class Scheduler {
 public:
  explicit Scheduler(const SchedulerOptions& options);

  // The sequence stays at its address until remove().
  void add(Sequence& sequence);
  // Not between plan() and commit().
  void remove(Sequence& sequence);

  // The next step, valid until the next call. It is empty only if no running sequence has a token to compute.
  const Plan& plan();
  // Gives the plan's sequences pages for `steps` steps in all, each later one adding a token to every
  // sequence. Returns `steps`, or 1 if some sequence is not ready for that, if pages are short, or if there
  // is recurrent state.
  int plan_ahead(int steps);
  // How many drafted rows the plan could take in all. None unless every sequence is decoding.
  int room_for_drafts() const;
  // Gives each part of such a plan rows for these guesses, or for as many as there is memory for. Every row
  // has an output.
  void add_drafts(std::span<const std::span<const int32_t>> drafts);
  // Records that one part of the plan has run, and that so many of its guesses were right.
  void commit(size_t part, int accepted = 0);
  // Records that the plan's copies were made but its step failed, which leaves recurrent state half
  // updated. Each sequence goes back to a snapshot or its start, and then tries its rows alone.
  void abandon();

  // The longest start of `tokens` that running and finished sequences hold. Let go of it before plan().
  // `variant` is the key of their adapters.
  Prefix find(std::span<const int32_t> tokens, const std::string& variant = {});
  // The rest are for prefixes that come from elsewhere, and not between plan() and commit(). The first
  // two take memory for the caller to fill from kept prefixes alone, and are false if that is too little.
  bool claim_pages(PageTable& table, int begin, int end, std::vector<BlockCopy>& copies);
  bool claim_state(SequenceState& state, int position);
  void keep(std::span<const int32_t> tokens, PageTable table, SequenceState state,
            const std::string& variant = {});

  const SchedulerOptions& options() const { return options_; }
  const PagePool& pool() const { return pool_; }
  int running() const { return running_; }
  int waiting() const { return static_cast<int>(sequences_.size()) - running_; }
  int64_t preemptions() const { return preemptions_; }

 private:
  void admit();
  bool try_start(Sequence& sequence);
  bool find_leader(Sequence& sequence, int resumable);
  void stop(Sequence& sequence);
  bool keeps_too_many_window_blocks() const;
  void share_chunk();
  int next_end(const Sequence& sequence) const;
  bool try_append(size_t index, int most_rows, int most_outputs);
  bool find_room(size_t index, int rows);
  int find_draft_room(Sequence& sequence, int rows);
  bool free_pages_for(const PageTable& table, int begin, int end);
  bool free_state_for(const SequenceState& state, int rows);
  void append(Sequence& sequence, int rows);

  SchedulerOptions options_;
  PagePool pool_;
  StatePools state_pools_;
  PrefixCache finished_;
  std::vector<Sequence*> sequences_;  // oldest first
  std::vector<Sequence*> prompts_;    // scratch
  int running_ = 0;
  int64_t preemptions_ = 0;
  Plan plan_;
};

}  // namespace isotone
