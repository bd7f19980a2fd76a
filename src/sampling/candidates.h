// Finding the best few of a vocabulary's logits without sorting it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace isotone::sampling {

struct Candidate {
  uint64_t rank = 0;
  uint64_t weight = 0;
};

inline bool is_better(const Candidate& left, const Candidate& right) { return left.rank > right.rank; }

// Leaves in `best`, unordered and without weights, the `count` best finite logits, or all if there
// are fewer. A mask, unless it is empty, has a bit for each id that may be among them, from the lowest
// bit of its first word. Returns whether any of their logits was NaN.
bool select_best(std::span<const float> logits, size_t count, std::vector<Candidate>& best,
                 std::span<const uint64_t> mask = {});

// The index, best first, of the candidate whose running total of weights reaches `target`. Moves it
// to that index and the better ones before it, in linear time.
size_t find_crossing(std::span<Candidate> candidates, uint64_t target);

uint64_t total_weight(std::span<const Candidate> candidates);

}  // namespace isotone::sampling
