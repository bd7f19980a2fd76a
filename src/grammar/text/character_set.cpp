#include "grammar/text/character_set.h"

#include <utf8proc.h>

#include <algorithm>
#include <map>
#include <string>

#include "grammar/text/automaton.h"

namespace isotone::grammar {
namespace {

constexpr std::pair<std::string_view, std::string_view> kLongNames[] = {{"Letter", "L"},
                                                                        {"Uppercase_Letter", "Lu"},
                                                                        {"Lowercase_Letter", "Ll"},
                                                                        {"Titlecase_Letter", "Lt"},
                                                                        {"Other_Letter", "Lo"},
                                                                        {"Mark", "M"},
                                                                        {"Number", "N"},
                                                                        {"Decimal_Number", "Nd"},
                                                                        {"digit", "Nd"},
                                                                        {"Punctuation", "P"},
                                                                        {"Symbol", "S"},
                                                                        {"Currency_Symbol", "Sc"},
                                                                        {"Separator", "Z"},
                                                                        {"Space_Separator", "Zs"},
                                                                        {"Other", "C"},
                                                                        {"Control", "Cc"}};

std::map<std::string, CharacterSet> list_categories() {
  std::map<std::string, CharacterSet> categories;
  const auto category = [](char32_t c) { return utf8proc_category(static_cast<utf8proc_int32_t>(c)); };
  for (char32_t first = 0, last = 0; first <= kLastCodePoint; first = ++last) {
    const utf8proc_category_t shared = category(first);
    while (last < kLastCodePoint && category(last + 1) == shared) ++last;
    categories[utf8proc_category_string(static_cast<utf8proc_int32_t>(first))].emplace_back(first, last);
  }
  return categories;
}

}  // namespace

CharacterSet tidy(CharacterSet set) {
  std::sort(set.begin(), set.end());
  CharacterSet result;
  for (const auto& [first, last] : set) {
    if (!result.empty() && first <= result.back().second + 1) {
      result.back().second = std::max(result.back().second, last);
    } else {
      result.emplace_back(first, last);
    }
  }
  return result;
}

CharacterSet inverted(const CharacterSet& set) {
  CharacterSet result;
  char32_t next = 0;
  for (const auto& [first, last] : tidy(set)) {
    if (first > next) result.emplace_back(next, first - 1);
    next = last + 1;
  }
  if (next <= kLastCodePoint) result.emplace_back(next, kLastCodePoint);
  return result;
}

std::optional<CharacterSet> escaped_class(char32_t letter) {
  switch (letter) {
    case 'd':
      return CharacterSet{{'0', '9'}};
    case 'w':
      return CharacterSet{{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}};
    case 's':
      return CharacterSet{{'\t', '\r'},     {' ', ' '},       {0xA0, 0xA0},     {0x1680, 0x1680},
                          {0x2000, 0x200A}, {0x2028, 0x2029}, {0x202F, 0x202F}, {0x205F, 0x205F},
                          {0x3000, 0x3000}, {0xFEFF, 0xFEFF}};
    case 'D':
    case 'W':
    case 'S':
      return inverted(*escaped_class(letter - 'A' + 'a'));
    default:
      return std::nullopt;
  }
}

std::optional<CharacterSet> unicode_property(std::string_view name) {
  if (name == "ASCII") return CharacterSet{{0, 0x7F}};
  if (name == "Any") return CharacterSet{{0, kLastCodePoint}};
  for (const std::string_view key : {"General_Category=", "gc="}) {
    if (name.starts_with(key)) name.remove_prefix(key.size());
  }
  for (const auto& [long_name, short_name] : kLongNames) {
    if (name == long_name) name = short_name;
  }
  static const std::map<std::string, CharacterSet> kCategories = list_categories();
  CharacterSet result;
  for (const auto& [category, set] : kCategories) {
    if (!name.empty() && category.starts_with(name)) result.insert(result.end(), set.begin(), set.end());
  }
  return result.empty() ? std::nullopt : std::optional(tidy(std::move(result)));
}

}  // namespace isotone::grammar
