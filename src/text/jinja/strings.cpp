#include "text/jinja/strings.h"

#include <algorithm>

#include "base/fail.h"

namespace isotone::jinja {
namespace {

// The number of bytes on one side whose characters all satisfy `wanted`.
template <class Predicate>
size_t run_size(std::string_view bytes, Side side, Predicate wanted) {
  size_t size = 0;
  while (size < bytes.size()) {
    const Character character =
        side == Side::left ? character_at(bytes, size) : character_before(bytes, bytes.size() - size);
    if (!wanted(character.code)) break;
    size += character.size;
  }
  return size;
}

// Removes `size` bytes from one side of a text and returns them.
Text take(Text& text, size_t size, Side side) {
  const size_t cut = side == Side::left ? size : text.size() - size;
  Text left = text.part(0, cut);
  Text right = text.part(cut);
  text = side == Side::left ? right : left;
  return side == Side::left ? left : right;
}

List split_words(Text rest, int64_t most, Side from) {
  List words;
  for (;; --most) {
    take(rest, run_size(rest.bytes(), from, is_space), from);
    if (rest.empty()) return words;
    const auto in_word = [most](char32_t code) { return most == 0 || !is_space(code); };
    words.push(take(rest, run_size(rest.bytes(), from, in_word), from));
  }
}

List split_at(Text rest, std::string_view separator, int64_t most, Side from) {
  if (separator.empty()) fail("cannot split at an empty separator");
  List pieces;
  for (; most != 0; --most) {
    const size_t at = find(rest.bytes(), separator, from);
    if (at == Text::kNowhere) break;
    pieces.push(take(rest, from == Side::left ? at : rest.size() - at - separator.size(), from));
    take(rest, separator.size(), from);
  }
  pieces.push(rest);
  return pieces;
}

bool is_final_sigma(std::string_view bytes, size_t at) {
  constexpr std::string_view kSigma = "Σ";
  const size_t end = at + kSigma.size();
  return bytes.substr(at).starts_with(kSigma) && at > 0 && is_cased(character_before(bytes, at).code) &&
         (end == bytes.size() || !is_cased(character_at(bytes, end).code));
}

}  // namespace

size_t count_characters(const Text& text) {
  if (text.is_ascii()) return text.size();
  const std::string_view bytes = text.bytes();
  size_t count = 0;
  for (size_t at = 0; at < bytes.size(); at += character_at(bytes, at).size) ++count;
  return count;
}

List characters(const Text& text) {
  List result;
  for (Text rest = text; !rest.empty();)
    result.push(take(rest, character_at(rest.bytes(), 0).size, Side::left));
  return result;
}

size_t offset_of(const Text& text, int64_t index) {
  size_t count = std::abs(index);
  const auto counted = [&count](char32_t) { return count-- > 0; };
  const size_t size = text.is_ascii() ? std::min(count, text.size())
                                      : run_size(text.bytes(), index < 0 ? Side::right : Side::left, counted);
  return index < 0 ? text.size() - size : size;
}

Text slice(const Text& text, const Value& start, const Value& stop) {
  return text.part(start.is(Type::none) ? 0 : offset_of(text, start.index()),
                   stop.is(Type::none) ? text.size() : offset_of(text, stop.index()));
}

size_t find(std::string_view text, std::string_view wanted, Side from) {
  if (wanted.size() > text.size()) return Text::kNowhere;
  const size_t last = text.size() - wanted.size();
  size_t found = Text::kNowhere;
  size_t tried = 0;
  for (; tried <= last && found == Text::kNowhere; ++tried) {
    const size_t at = from == Side::left ? tried : last - tried;
    if (!wanted.empty() && text[at] != wanted[0]) continue;
    Budget::scan(2 + wanted.size() / 8);
    if (text.substr(at, wanted.size()) == wanted) found = at;
  }
  Budget::scan(tried / 2);
  return found;
}

Text strip(const Text& text, const Value& unwanted, Side side) {
  const auto is_unwanted = [&unwanted](char32_t code) {
    if (unwanted.is(Type::none)) return is_space(code);
    const std::string_view set = unwanted.text().bytes();
    return run_size(set, Side::left, [code](char32_t other) { return other != code; }) < set.size();
  };
  Text rest = text;
  for (const Side end : {Side::left, Side::right}) {
    if (side == end || side == Side::both) take(rest, run_size(rest.bytes(), end, is_unwanted), end);
  }
  return rest;
}

List split(const Text& text, const Value& separator, int64_t most, Side from) {
  const List pieces = separator.is(Type::none) ? split_words(text, most, from)
                                               : split_at(text, separator.text().bytes(), most, from);
  return from == Side::left ? pieces : pieces.reversed();
}

List split_lines(const Text& text, bool keep_ends) {
  List lines;
  for (Text rest = text; !rest.empty();) {
    const std::string_view bytes = rest.bytes();
    const size_t size = run_size(bytes, Side::left, [](char32_t code) { return !is_line_break(code); });
    size_t end = size;
    if (size < bytes.size())
      end += bytes.substr(size).starts_with("\r\n") ? 2 : character_at(bytes, size).size;
    lines.push(take(rest, end, Side::left).part(0, keep_ends ? end : size));
  }
  return lines;
}

Text replace(const Text& text, const Text& old_text, const Text& new_text, int64_t most) {
  Text result;
  Text rest = text;
  for (; most != 0; --most) {
    const size_t at = find(rest.bytes(), old_text.bytes());
    if (at == Text::kNowhere) break;
    Budget::step();
    result.append(take(rest, at, Side::left));
    result.append(new_text);
    if (rest.empty()) break;
    take(rest, old_text.size(), Side::left);
    // An empty pattern matches once before each character.
    if (old_text.empty()) result.append(take(rest, offset_of(rest, 1), Side::left));
  }
  result.append(rest);
  return result;
}

Text join(const Text& separator, const List& texts) {
  Text result;
  bool first = true;
  for (const Value item : texts) {
    if (!std::exchange(first, false)) result.append(separator);
    result.append(item.text());
  }
  return result;
}

Text repeat(const Text& text, int64_t count) {
  Text result;
  if (count <= 0 || text.empty()) return result;
  result = repeat(text, count / 2);
  result.append(Text(result));
  if (count % 2 == 1) result.append(text);
  return result;
}

Text pad(const Text& text, int64_t width, const Text& fill, Side side) {
  if (count_characters(fill) != 1) fail("the fill must be one character");
  const int64_t missing = std::max<int64_t>(width - static_cast<int64_t>(count_characters(text)), 0);
  int64_t before = side == Side::left ? missing : 0;
  if (side == Side::both) before = missing / 2 + (missing & width & 1);
  Text result = repeat(fill, before);
  result.append(text);
  result.append(repeat(fill, missing - before));
  return result;
}

Text change_case(const Text& text, Case first, Case rest, bool (*ends_word)(char32_t)) {
  Text result;
  bool starts_word = true;
  append_rewritten(result, text, [&](char32_t code, size_t at) -> std::string {
    Budget::step();
    const Case wanted = starts_word ? first : rest;
    starts_word = ends_word != nullptr && ends_word(code);
    if (wanted == Case::lower && is_final_sigma(text.bytes(), at)) return "ς";
    std::string changed = in_case(code, wanted);
    return text.bytes().substr(at).starts_with(changed) ? "" : changed;
  });
  return result;
}

Text escape_html(const Text& text) {
  if (text.is_markup()) return text;
  Text result;
  append_rewritten(result, text, [](char32_t code, size_t) {
    switch (code) {
      case '&':
        return "&amp;";
      case '<':
        return "&lt;";
      case '>':
        return "&gt;";
      case '\'':
        return "&#39;";
      case '"':
        return "&#34;";
      default:
        return "";
    }
  });
  return result.with_markup(true);
}

}  // namespace isotone::jinja
