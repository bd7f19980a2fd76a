// A grammar is machines that call each other: one for each JSON value, array or object of a schema, and one
// for the whole reply. A machine may be in several states at once, and has one counter.
#pragma once

#include <cstdint>
#include <vector>

#include "grammar/leaf.h"
#include "grammar/text/text_leaf.h"

namespace isotone::grammar {

struct Machine;

// It reads a leaf, a whole machine or a token, or else nothing.
struct Edge {
  LeafPointer leaf;
  const Machine* call = nullptr;
  int32_t token = -1;
  bool counts = false;
  uint64_t once = 0;  // a bit; of the edges that share it, a path may take one
  uint32_t target = 0;
};

struct Machine {
  static constexpr uint32_t kStart = 0;
  static constexpr uint32_t kEnd = 1;

  struct State {
    std::vector<Edge> edges;
    // Of the counting edges on the way to the end. Every number between the two is possible.
    Lengths ahead;
  };

  std::vector<State> states = std::vector<State>(2);
  Lengths counts;           // at the end
  bool productive = false;  // it is known to match something

  uint32_t add_state();
  void link(uint32_t from, Edge edge, uint32_t to);
  // To a new state, which it returns.
  uint32_t extend(uint32_t from, Edge edge);

  // Whether the end can be reached from this state, having counted so far.
  bool can_finish(uint32_t state, uint32_t count) const {
    const Lengths& ahead = states[state].ahead;
    return ahead.least != kUnbounded && uint64_t{count} + ahead.least <= counts.most &&
           uint64_t{count} + ahead.most >= counts.least;
  }

  // Works out `ahead` and `productive`, using only the calls that are productive by now.
  void measure(Budget& budget);
  // Removes the edges that no match uses.
  void prune();
};

}  // namespace isotone::grammar
