// The pages and state of finished sequences, kept for prompts that start the same way. They form a
// tree of runs of tokens, so a look-up costs only the length of its prompt, and a shared start is
// recorded once. What was least recently used goes first, from its end backwards.
#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cache/page_table.h"
#include "cache/sequence_state.h"

namespace isotone {

int common_length(std::span<const int32_t> left, std::span<const int32_t> right);

// A share in what is known of the start of some tokens.
struct Prefix {
  int known = 0;  // positions that `table` holds
  PageTable table;
  int resumable = 0;  // where `state` stands: the latest of those that a sequence can go on from
  SequenceState state;
};

// Must not outlive its pools.
class PrefixCache {
 public:
  PrefixCache(PagePool& pool, StatePools& state_pools) : pool_(pool), state_pools_(state_pools) {}
  ~PrefixCache();
  PrefixCache(const PrefixCache&) = delete;
  PrefixCache& operator=(const PrefixCache&) = delete;

  // `table` holds `tokens`, and no moment of `state` lies beyond them. Each `variant` of the model,
  // such as a stack of adapters, has a tree of its own.
  void keep(std::span<const int32_t> tokens, const PageTable& table, const SequenceState& state,
            const std::string& variant = {});
  // Counts as a use of what it finds.
  Prefix find(std::span<const int32_t> tokens, const std::string& variant = {});

  // Each is false if there was none. A run lies within one page, which other runs may hold too.
  bool drop_oldest_run();
  bool drop_oldest_state();

  size_t runs() const { return runs_.size(); }

 private:
  struct Run;
  struct Saved {
    Run* run = nullptr;
    SequenceState state;  // at the run's end
  };
  struct Run {
    Run* parent = nullptr;
    std::vector<int32_t> tokens;
    int end = 0;                       // the position after its last token
    int32_t page = -1;                 // it holds the earlier runs of the same page too
    std::map<int32_t, Run*> children;  // by their first token
    Run* newest_child = nullptr;
    std::list<Run>::iterator place;
    std::optional<std::list<Saved>::iterator> saved;
  };

  int page_index(const Run& run) const { return (run.end - 1) / pool_.page_positions(); }
  Run& add(Run& parent, std::span<const int32_t> tokens, int32_t page);
  Run& grow(Run& parent, std::span<const int32_t> tokens, const PageTable& table);
  void refresh(Run& last);
  void find_state(Run& last, Prefix& prefix);
  void forget_state(Run& run);

  PagePool& pool_;
  StatePools& state_pools_;
  std::map<std::string, Run> roots_;  // by variant; only they have no parent
  // Both start with the least recently used. A run comes after its children, so the first is a leaf.
  std::list<Run> runs_;
  std::list<Saved> saved_;
};

}  // namespace isotone
