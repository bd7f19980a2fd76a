// Sets of code points, as regular expressions name them.
#pragma once

#include <optional>
#include <string_view>
#include <utility>
#include <vector>

namespace isotone::grammar {

// Inclusive ranges. In a tidy set they rise, and neither overlap nor touch.
using CharacterSet = std::vector<std::pair<char32_t, char32_t>>;

CharacterSet tidy(CharacterSet set);
CharacterSet inverted(const CharacterSet& set);

// What \d, \s, \w and their capitals stand for; unset for another letter.
std::optional<CharacterSet> escaped_class(char32_t letter);
// What \p{name} stands for: a general category, by its short or long name, or ASCII or Any.
std::optional<CharacterSet> unicode_property(std::string_view name);

}  // namespace isotone::grammar
