// Characters as Python's str classifies and converts them.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace isotone::jinja {

struct Character {
  char32_t code = 0;
  size_t size = 0;  // in bytes
};

// A byte that is not valid UTF-8 is a character of its own, U+FFFD. Both count against the budget.
Character character_at(std::string_view bytes, size_t at);
Character character_before(std::string_view bytes, size_t end);

bool is_space(char32_t code);
bool is_line_break(char32_t code);
bool is_letter(char32_t code);
bool is_digit(char32_t code);
bool is_numeric(char32_t code);
bool is_upper(char32_t code);
bool is_lower(char32_t code);
bool is_cased(char32_t code);
bool is_printable(char32_t code);

enum class Case { lower, upper, title };

// May be several characters: the upper case of U+00DF is "SS".
std::string in_case(char32_t code, Case wanted);

}  // namespace isotone::jinja
