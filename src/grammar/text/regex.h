// Regular expressions in ECMAScript's syntax, over code points.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "grammar/text/automaton.h"
#include "grammar/text/character_set.h"
#include "grammar/text/text_leaf.h"

namespace isotone::grammar {

struct Regex {
  enum class Kind { characters, sequence, choice, repeat, start, end, lookahead, negative_lookahead };
  Kind kind = Kind::sequence;
  CharacterSet characters;  // tidy
  std::vector<Regex> parts;
  uint32_t least = 0;  // of a repeat
  uint32_t most = 0;
};

Regex parse_regex(std::string_view pattern, Budget& budget);

// The texts in which the pattern finds a match.
TextSet texts_matching(Regex regex, Budget& budget);
// Where one repetition decides the length of the whole text, as in ^[a-z]{1,500}$, frees it of its bounds and
// returns the lengths that they stood for. A counter needs no states, and so no new mask at each character.
Lengths take_lengths(Regex& regex);
// The same for a pattern that is part of the program, and must match the whole text.
TextSet built_in_texts(std::string_view pattern);

}  // namespace isotone::grammar
