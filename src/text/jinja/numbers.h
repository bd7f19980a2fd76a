// Python's int() and float().
#pragma once

#include <optional>
#include <string_view>

#include "text/jinja/value.h"

namespace isotone::jinja {

// Both take a sign and underscores between digits, and return nothing for other text. With a
// base of 0, a prefix such as 0x chooses it.
std::optional<Integer> parse_integer(std::string_view text, int base);
std::optional<double> parse_real(std::string_view text);

// Throws beyond 1e36, which leaves room to add two integers or to append a digit.
void check_integer_size(double estimate);
// Rounds towards zero. Throws when the result does not fit.
Integer to_integer(double real);

// One step of a path such as "calls.0.name": an integer if it is all digits, else the text.
Value key_from_text(const Text& text);

// Printing a real, or taking a remainder of it, costs more the further it is from 1.
void count_exact_arithmetic(double real);

}  // namespace isotone::jinja
