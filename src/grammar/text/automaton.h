// A set of texts, as a deterministic automaton over code points in which every state can reach acceptance.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "grammar/budget.h"

namespace isotone::grammar {

constexpr char32_t kLastCodePoint = 0x10FFFF;
constexpr int32_t kDead = -1;
constexpr size_t kMaxAutomatonStates = 30'000;

// A state of an automaton under construction. The first is the start.
struct DraftState {
  // It lasts until the next one begins. The first begins at 0.
  struct Range {
    char32_t first = 0;
    int32_t target = kDead;
    bool operator==(const Range&) const = default;
  };
  std::vector<Range> ranges;
  bool accepts = false;

  // Ranges are added in rising order. One that begins where the last did replaces it.
  void add(char32_t first, int32_t target);
  bool operator==(const DraftState&) const = default;
};

class Automaton {
 public:
  // Drops surrogates, and the states that lead nowhere.
  Automaton(std::vector<DraftState> draft, Budget& budget);

  // If it is not, state 0 is the start.
  bool empty() const { return states_.empty(); }
  const std::vector<DraftState>& states() const { return states_; }

  int32_t next(int32_t state, char32_t code_point) const {
    const Lookup& lookup = lookups_[state];
    if (code_point < lookup.ascii.size()) return lookup.ascii[code_point];
    return lookup.beyond_ascii != kMixed ? lookup.beyond_ascii : range_at(state, code_point)->target;
  }
  // The fewest characters from this state to acceptance.
  uint32_t distance(int32_t state) const { return distances_[state]; }
  // The same when the first must lie in a range; kUnbounded if none there leads anywhere.
  uint32_t distance_through(int32_t state, char32_t first, char32_t last) const;
  // Bit c is set if the ASCII character c leads anywhere.
  const std::array<uint64_t, 2>& ascii_bits(int32_t state) const { return lookups_[state].ascii_bits; }
  bool goes_beyond_ascii(int32_t state) const { return lookups_[state].beyond_ascii != kDead; }

  bool matches(std::string_view text) const;
  // Whether every text of the set can grow by one character and stay in it.
  bool stretches() const;

  size_t hash() const { return hash_; }
  size_t memory_bytes() const { return memory_bytes_; }

 private:
  static constexpr int32_t kMixed = -2;

  struct Lookup {
    std::array<int16_t, 128> ascii{};
    std::array<uint64_t, 2> ascii_bits{};
    int32_t beyond_ascii = kDead;  // the target of all other characters, or kMixed
  };

  const DraftState::Range* range_at(int32_t state, char32_t code_point) const;
  void add_lookup(int32_t state);

  std::vector<DraftState> states_;
  std::vector<uint32_t> distances_;
  std::vector<Lookup> lookups_;
  size_t hash_ = 0;
  size_t memory_bytes_ = 0;
};

using TextSet = std::shared_ptr<const Automaton>;

// Refuses when a draft of this size may not grow.
void check_room_for_state(size_t states, Budget& budget);

std::u32string code_points(std::string_view text);

}  // namespace isotone::grammar
