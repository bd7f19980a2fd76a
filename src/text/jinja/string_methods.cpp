// The methods of str.
#include <array>

#include "base/fail.h"
#include "text/jinja/access.h"
#include "text/jinja/builtin.h"
#include "text/jinja/format.h"
#include "text/jinja/strings.h"

namespace isotone::jinja {
namespace {

template <Side side>
Value stripped(const Value& self, const Arguments& arguments) {
  return strip(self.text(), arguments[0], side);
}

template <Side from>
Value pieces(const Value& self, const Arguments& arguments) {
  return split(self.text(), arguments[0], arguments.index(1, -1), from);
}

Value lines(const Value& self, const Arguments& arguments) {
  return split_lines(self.text(), arguments[0].is_true());
}

template <Side from>
Value partition(const Value& self, const Arguments& arguments) {
  const Text& text = self.text();
  const Text separator = arguments[0].text();
  if (separator.empty()) fail("cannot partition at an empty separator");
  size_t begin = find(text.bytes(), separator.bytes(), from);
  size_t end = begin + separator.size();
  if (begin == Text::kNowhere) begin = end = from == Side::left ? text.size() : 0;
  return List::of({text.part(0, begin), text.part(begin, end), text.part(end)}, List::Kind::tuple);
}

bool has_affix(const Text& text, const Text& affix, Side side) {
  Budget::scan(affix.size() / 8);
  return side == Side::left ? text.bytes().starts_with(affix.bytes()) : text.bytes().ends_with(affix.bytes());
}

template <Side side>
Value has_any_affix(const Value& self, const Arguments& arguments) {
  const Text text = slice(self.text(), arguments[1], arguments[2]);
  const Value affixes = arguments[0];
  if (!affixes.is(Type::list) || affixes.list().kind() != List::Kind::tuple) {
    return has_affix(text, affixes.text(), side);
  }
  bool found = false;
  for (const Value affix : affixes.list()) found = found || has_affix(text, affix.text(), side);
  return found;
}

template <Side side>
Value without_affix(const Value& self, const Arguments& arguments) {
  const Text& text = self.text();
  const Text affix = arguments[0].text();
  if (!has_affix(text, affix, side)) return self;
  return side == Side::left ? text.part(affix.size()) : text.part(0, text.size() - affix.size());
}

template <Side from>
Value position(const Value& self, const Arguments& arguments) {
  const Text& text = self.text();
  const size_t at = find(slice(text, arguments[1], arguments[2]).bytes(), arguments[0].text().bytes(), from);
  if (at == Text::kNowhere) return Integer{-1};
  const size_t skipped = text.size() - slice(text, arguments[1], {}).size();
  return Integer{count_characters(text.part(0, skipped + at))};
}

template <Side from>
Value required_position(const Value& self, const Arguments& arguments) {
  Value found = position<from>(self, arguments);
  if (found.integer() < 0) fail("the substring was not found");
  return found;
}

Value count_substrings(const Value& self, const Arguments& arguments) {
  const Text text = slice(self.text(), arguments[1], arguments[2]);
  if (arguments[0].text().empty()) return Integer{count_characters(text) + 1};
  return Integer{split(text, arguments[0], -1, Side::left).size() - 1};
}

Value replaced(const Value& self, const Arguments& arguments) {
  return replace(self.text(), arguments[0].text(), arguments[1].text(), arguments.index(2, -1));
}

Value joined(const Value& self, const Arguments& arguments) {
  return join(self.text(), iterate(arguments[0]));
}

Value formatted(const Value& self, const Arguments& arguments) {
  return format_braces(self.text(), arguments);
}

template <Side side>
Value padded(const Value& self, const Arguments& arguments) {
  return pad(self.text(), arguments[0].index(), arguments.get(1, Text(" ")).text(), side);
}

Value zero_filled(const Value& self, const Arguments& arguments) {
  const Text& text = self.text();
  const int sign = text.bytes().starts_with('-') || text.bytes().starts_with('+') ? 1 : 0;
  const Text digits = pad(text.part(sign), arguments[0].index() - sign, Text("0"), Side::left);
  return join(Text(), List::of({text.part(0, sign), digits}, List::Kind::list));
}

template <Case first, Case rest>
Value recased(const Value& self, const Arguments&) {
  return change_case(self.text(), first, rest);
}

Value title(const Value& self, const Arguments&) {
  return change_case(self.text(), Case::title, Case::lower, [](char32_t code) { return !is_cased(code); });
}

size_t count_matching(const Text& text, bool (*matches)(char32_t)) {
  size_t total = 0;
  for (size_t at = 0; at < text.size();) {
    const Character character = character_at(text.bytes(), at);
    total += matches(character.code) ? 1 : 0;
    at += character.size;
  }
  return total;
}

template <bool (*matches)(char32_t)>
Value consists_of(const Value& self, const Arguments&) {
  return self.is_true() && count_matching(self.text(), matches) == count_characters(self.text());
}

template <bool (*matches)(char32_t)>
Value has_only_case(const Value& self, const Arguments&) {
  const size_t cased = count_matching(self.text(), is_cased);
  return cased > 0 && count_matching(self.text(), matches) == cased;
}

Value is_ascii(const Value& self, const Arguments&) {
  return count_matching(self.text(), [](char32_t code) { return code >= 0x80; }) == 0;
}

bool is_alphanumeric(char32_t code) { return is_letter(code) || is_numeric(code); }

constexpr auto kMethods = std::to_array<Builtin>({
    {"capitalize", "", recased<Case::title, Case::lower>},
    {"center", "width fillchar?", padded<Side::both>},
    {"count", "sub start? end?", count_substrings},
    {"endswith", "suffix start? end?", has_any_affix<Side::right>},
    {"find", "sub start? end?", position<Side::left>},
    {"format", "*", formatted},
    {"index", "sub start? end?", required_position<Side::left>},
    {"isalnum", "", consists_of<is_alphanumeric>},
    {"isalpha", "", consists_of<is_letter>},
    {"isascii", "", is_ascii},
    {"isdecimal", "", consists_of<is_digit>},
    {"isdigit", "", consists_of<is_digit>},
    {"islower", "", has_only_case<is_lower>},
    {"isnumeric", "", consists_of<is_numeric>},
    {"isspace", "", consists_of<is_space>},
    {"isupper", "", has_only_case<is_upper>},
    {"join", "iterable", joined},
    {"ljust", "width fillchar?", padded<Side::right>},
    {"lower", "", recased<Case::lower, Case::lower>},
    {"lstrip", "chars?", stripped<Side::left>},
    {"partition", "sep", partition<Side::left>},
    {"removeprefix", "prefix", without_affix<Side::left>},
    {"removesuffix", "suffix", without_affix<Side::right>},
    {"replace", "old new count?", replaced},
    {"rfind", "sub start? end?", position<Side::right>},
    {"rindex", "sub start? end?", required_position<Side::right>},
    {"rjust", "width fillchar?", padded<Side::left>},
    {"rpartition", "sep", partition<Side::right>},
    {"rsplit", "sep? maxsplit?", pieces<Side::right>},
    {"rstrip", "chars?", stripped<Side::right>},
    {"split", "sep? maxsplit?", pieces<Side::left>},
    {"splitlines", "keepends?", lines},
    {"startswith", "prefix start? end?", has_any_affix<Side::left>},
    {"strip", "chars?", stripped<Side::both>},
    {"title", "", title},
    {"upper", "", recased<Case::upper, Case::upper>},
    {"zfill", "width", zero_filled},
});

}  // namespace

std::span<const Builtin> string_methods() { return kMethods; }

}  // namespace isotone::jinja
