// How likely a guess is to be right, learned from every guess, whether or not a step verified it.
#pragma once

#include <array>

#include "engine/draft/suffix_index.h"

namespace isotone {

// Guesses of one kind come from the same source, on like evidence.
struct GuessKind {
  enum Source { look_up, grammar, drafter };
  Source source = look_up;
  int evidence = 0;

  static GuessKind of_match(const Continuation& match);
  // A token is sure if it does not reach the end of the forced bytes, where it might merge with more.
  static GuessKind of_forced(bool sure) { return {grammar, sure ? 1 : 0}; }
  static GuessKind of_suggestion(float probability);
  // Any guess of a drafter, before it is made.
  static GuessKind of_unmade() { return {drafter, 0}; }
};

// By source, how much better one sequence's guesses fare than those of all, in log odds.
using Leaning = std::array<float, 3>;

class Odds {
 public:
  Odds();

  float chance(GuessKind kind, const Leaning& leaning) const;
  void learn(GuessKind kind, bool right, Leaning& leaning);

 private:
  static constexpr int kMostEvidence = 36;

  std::array<std::array<float, kMostEvidence>, 3> log_odds_{};
};

}  // namespace isotone
