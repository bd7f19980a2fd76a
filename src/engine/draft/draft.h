// The tokens that one job is guessed to go on with. Only the thread that is stepping touches it.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "engine/draft/odds.h"

namespace isotone {

struct Guess {
  GuessKind kind;
  float chance = 0;  // of being right, if those before it are
};

struct Draft {
  std::vector<int32_t> text;  // the sequence's tokens when the guesses were made, and then the guesses
  std::vector<Guess> guesses;
  int sent = 0;  // how many of them the present step verifies
  SuffixIndex index;
  Leaning leaning{};

  int plain_until = 0;    // it has no drafts while the sequence is shorter
  int unasked_steps = 0;  // since the drafter last guessed for it
  int patience = 16;      // after so many the drafter gets another try
  std::string fault;      // why the drafter gave it up, if it did

  int size() const { return static_cast<int>(guesses.size()); }
  int known() const { return static_cast<int>(text.size()) - size(); }
  std::span<const int32_t> ids() const { return std::span(text).subspan(known()); }

  void add(int32_t id, GuessKind kind, const Odds& odds) {
    text.push_back(id);
    guesses.push_back({kind, odds.chance(kind, leaning)});
  }
  void cut(int count) {
    text.resize(known() + count);
    guesses.resize(count);
  }
  // The chance that every guess is right.
  float chance() const {
    float product = 1;
    for (const Guess& guess : guesses) product *= guess.chance;
    return product;
  }
};

}  // namespace isotone
