// The pages and state of the last few finished sequences, kept for prompts that start the same way.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "cache/page_table.h"
#include "cache/sequence_state.h"

namespace isotone {

// The start of a sequence that some table already holds.
struct PrefixMatch {
  const PageTable* table = nullptr;
  const SequenceState* state = nullptr;
  int positions = 0;

  // Becomes `candidate`, which holds the tokens `held`, if more of `wanted` can be resumed from it.
  void consider(const PageTable& candidate, const SequenceState& candidate_state,
                std::span<const int32_t> held, std::span<const int32_t> wanted);
};

class PrefixCache {
 public:
  explicit PrefixCache(int capacity) : capacity_(capacity) {}

  // `table` holds exactly `tokens`. Entries that it continues are dropped.
  void keep(std::span<const int32_t> tokens, PageTable table, SequenceState state = {});
  // Valid until the cache next changes.
  PrefixMatch find(std::span<const int32_t> tokens) const;
  // False if there was none.
  bool drop_oldest();

 private:
  struct Entry {
    std::vector<int32_t> tokens;
    PageTable table;
    SequenceState state;
  };

  int capacity_;
  std::vector<Entry> entries_;  // oldest first
};

}  // namespace isotone
