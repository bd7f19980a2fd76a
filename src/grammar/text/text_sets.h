// Simple sets of texts, and sets made from others.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "grammar/text/automaton.h"

namespace isotone::grammar {

TextSet any_text();
TextSet exactly(std::span<const std::string_view> texts, Budget& budget);
TextSet at_least(uint32_t characters, Budget& budget);
// Texts that contain none of `without`, and that `terminator`, unless empty, can follow as its first
// occurrence.
TextSet avoiding(std::span<const std::string> without, std::string_view terminator, Budget& budget);

TextSet both(const TextSet& left, const TextSet& right, Budget& budget);
TextSet complement(const TextSet& set, Budget& budget);

}  // namespace isotone::grammar
