// Python's string algorithms. Every byte of a result keeps the origin of the byte it came from.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "text/jinja/unicode.h"
#include "text/jinja/value.h"

namespace isotone::jinja {

enum class Side { left, right, both };

size_t count_characters(const Text& text);
List characters(const Text& text);
// The byte at which character `index` starts, cut to fit. A negative index counts from the end.
size_t offset_of(const Text& text, int64_t index);
// text[start:stop], where either may be None.
Text slice(const Text& text, const Value& start, const Value& stop);

// The byte position of the first match from one side, or Text::kNowhere.
size_t find(std::string_view text, std::string_view wanted, Side from = Side::left);

// None strips whitespace.
Text strip(const Text& text, const Value& unwanted, Side side);
// None splits at runs of whitespace. A negative `most` is no limit, here and in replace().
List split(const Text& text, const Value& separator, int64_t most, Side from);
List split_lines(const Text& text, bool keep_ends);
Text replace(const Text& text, const Text& old_text, const Text& new_text, int64_t most);
Text join(const Text& separator, const List& texts);
Text repeat(const Text& text, int64_t count);
// Adds `fill` on `side` until the text has `width` characters.
Text pad(const Text& text, int64_t width, const Text& fill, Side side);

// Gives one case to the first letter of each word and another to the rest. A word starts at the
// start of the text and after each character for which `ends_word` is true.
Text change_case(const Text& text, Case first, Case rest, bool (*ends_word)(char32_t) = nullptr);
Text escape_html(const Text& text);

// Appends `text` to `out`, replacing each character for which `replacement(code, at)` returns a
// string that is not empty.
template <class Replacement>
void append_rewritten(Text& out, const Text& text, Replacement replacement) {
  const std::string_view bytes = text.bytes();
  size_t copied = 0;
  for (size_t at = 0; at < bytes.size();) {
    const Character character = character_at(bytes, at);
    const std::string written = replacement(character.code, at);
    if (!written.empty()) {
      Budget::step();
      out.append(text.part(copied, at));
      out.append(written, text.origin(at));
      copied = at + character.size;
    }
    at += character.size;
  }
  out.append(text.part(copied));
}

}  // namespace isotone::jinja
