// Reading and repairing UTF-8.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace isotone {

constexpr std::string_view kReplacementCharacter = "\xEF\xBF\xBD";

struct Utf8Character {
  enum class Kind { whole, invalid, unfinished };

  char32_t code_point = 0;  // U+FFFD unless whole
  size_t size = 0;          // in bytes, at least one
  Kind kind = Kind::whole;
};

// The first character of a text that is not empty. An invalid one is the longest run of bytes that
// could have begun a character, as Unicode recommends; an unfinished one is cut by the text's end.
Utf8Character first_character(std::string_view text);

// The last character of valid text that is not empty.
Utf8Character last_character(std::string_view text);

bool is_valid_utf8(std::string_view text);

// Appends `bytes` with U+FFFD for each invalid character, and returns the unfinished one at the
// end, if any, which is not appended.
std::string_view append_repaired(std::string& text, std::string_view bytes);

}  // namespace isotone
