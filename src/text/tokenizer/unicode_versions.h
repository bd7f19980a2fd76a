// Bridges between Unicode versions. Models are trained with the `tokenizers` package, whose patterns
// know Unicode 16 and whose normalisers know Unicode 9, whatever the system's libraries know.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace isotone {

// `text` with each character that is new since Unicode 14, PCRE2 10.42's version, exchanged for an
// older one of the same category and length. Nothing when the text has none.
std::optional<std::string> with_older_characters(std::string_view text);

// Whether normalisation must treat the character as unassigned: never moved, split or joined.
bool is_exempt_from_normalization(char32_t code_point);

}  // namespace isotone
