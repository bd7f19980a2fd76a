#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <string>

#include "grammar/text/regex.h"

namespace isotone::grammar {
namespace {

constexpr int kMaxGroupDepth = 100;

using Kind = Regex::Kind;

CharacterSet single(char32_t c) { return {{c, c}}; }

class Parser {
 public:
  Parser(std::string_view pattern, Budget& budget) : text_(code_points(pattern)), budget_(budget) {}

  Regex whole() {
    Regex result = alternatives(0);
    if (!at_end()) malformed("a ) closes no group");
    return result;
  }

 private:
  bool at_end() const { return position_ >= text_.size(); }
  bool sees(std::u32string_view text) const {
    return std::u32string_view(text_).substr(position_).starts_with(text);
  }

  bool take(std::u32string_view text) {
    const bool seen = sees(text);
    if (seen) position_ += text.size();
    return seen;
  }

  char32_t next(std::string_view otherwise) {
    if (at_end()) malformed(otherwise);
    return text_[position_++];
  }

  [[noreturn]] void malformed(std::string_view reason) const {
    budget_.refuse(fmt::format("the pattern is malformed near character {}: {}", position_, reason));
  }

  [[noreturn]] void unsupported(std::string_view what) const {
    budget_.refuse(fmt::format("{} in a pattern cannot be enforced", what));
  }

  Regex alternatives(int depth) {
    if (depth > kMaxGroupDepth) malformed(fmt::format("groups nest more than {} deep", kMaxGroupDepth));
    Regex result{.kind = Kind::choice};
    do {
      Regex& branch = result.parts.emplace_back();
      while (!at_end() && !sees(U"|") && !sees(U")")) branch.parts.push_back(repeated(atom(depth)));
    } while (take(U"|"));
    return result;
  }

  Regex atom(int depth) {
    budget_.spend(30);
    if (take(U"^")) return {.kind = Kind::start};
    if (take(U"$")) return {.kind = Kind::end};
    if (take(U"(")) return group(depth);
    if (quantifier()) malformed("there is nothing to repeat");
    CharacterSet set;
    if (take(U".")) {
      set = inverted({{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}});
    } else if (take(U"[")) {
      set = bracketed();
    } else {
      if (sees(U"\\b") || sees(U"\\B")) unsupported("a word boundary");
      set = character();
    }
    return {.kind = Kind::characters, .characters = std::move(set)};
  }

  Regex group(int depth) {
    Regex result;
    if (sees(U"?<=") || sees(U"?<!")) unsupported("a lookbehind");
    if (take(U"?=")) {
      result.kind = Kind::lookahead;
    } else if (take(U"?!")) {
      result.kind = Kind::negative_lookahead;
    } else if (take(U"?<") || take(U"?P<")) {
      name_until('>');
    } else if (!take(U"?:") && sees(U"?")) {
      unsupported("a group with flags");
    }
    result.parts.push_back(alternatives(depth + 1));
    if (!take(U")")) malformed("a group is not closed");
    return result;
  }

  std::string name_until(char32_t end) {
    std::string name;
    for (char32_t c = 0; (c = next("a name is not closed")) != end;)
      name += c < 0x80 ? static_cast<char>(c) : '?';
    return name;
  }

  Regex repeated(Regex part) {
    std::optional<Regex> repeat = quantifier();
    if (!repeat) return part;
    if (part.kind == Kind::start || part.kind == Kind::end) malformed("there is nothing to repeat");
    take(U"?");  // laziness changes which match is found, but not whether one is
    repeat->parts.push_back(std::move(part));
    return std::move(*repeat);
  }

  // A brace that begins no quantifier is an ordinary character.
  std::optional<Regex> quantifier() {
    const auto repeat = [](uint32_t least, uint32_t most) {
      return Regex{.kind = Kind::repeat, .least = least, .most = most};
    };
    if (take(U"*")) return repeat(0, kUnbounded);
    if (take(U"+")) return repeat(1, kUnbounded);
    if (take(U"?")) return repeat(0, 1);
    const size_t brace = position_;
    if (!take(U"{")) return std::nullopt;
    const std::optional<uint32_t> least = number();
    const std::optional<uint32_t> most = take(U",") ? number() : least;
    if (!least && most && sees(U"}")) malformed("a repetition needs its lower bound, as in {0,5}");
    if (!least || !take(U"}")) {
      position_ = brace;
      return std::nullopt;
    }
    if (most && *most < *least) malformed("the bounds of a repetition are out of order");
    return repeat(*least, most.value_or(kUnbounded));
  }

  std::optional<uint32_t> number() {
    constexpr uint32_t kHuge = 100'000'000;
    std::optional<uint32_t> value;
    for (; !at_end() && text_[position_] >= '0' && text_[position_] <= '9'; ++position_) {
      value = std::min<uint32_t>(kHuge, value.value_or(0) * 10 + (text_[position_] - '0'));
    }
    return value;
  }

  CharacterSet bracketed() {
    const bool invert = take(U"^");
    const auto is_single = [](const CharacterSet& set) {
      return set.size() == 1 && set[0].first == set[0].second;
    };
    CharacterSet set;
    while (!take(U"]")) {
      CharacterSet item = character();
      if (is_single(item) && !sees(U"-]") && take(U"-")) {
        const CharacterSet last = character();
        if (!is_single(last)) {
          item.emplace_back('-', '-');
          item.insert(item.end(), last.begin(), last.end());
        } else if (last[0].first < item[0].first) {
          malformed("a range of characters is out of order");
        } else {
          item[0].second = last[0].first;
        }
      }
      set.insert(set.end(), item.begin(), item.end());
    }
    return invert ? inverted(set) : tidy(std::move(set));
  }

  CharacterSet character() {
    const char32_t c = next("a [ is not closed");
    CharacterSet set = c == '\\' ? escape() : single(c);
    budget_.spend(10 * set.size());
    return set;
  }

  CharacterSet escape() {
    constexpr std::u32string_view kLetters = U"bfnrtv";
    constexpr std::u32string_view kControls = U"\b\f\n\r\t\v";
    const char32_t c = next("it ends with a backslash");
    if (std::optional<CharacterSet> set = escaped_class(c)) return std::move(*set);
    if (const size_t index = kLetters.find(c); index != std::u32string_view::npos)
      return single(kControls[index]);
    if ((c == 'p' || c == 'P') && take(U"{")) {
      const std::string name = name_until('}');
      const std::optional<CharacterSet> set = unicode_property(name);
      if (!set) unsupported("the Unicode property " + excerpt(name));
      return c == 'P' ? inverted(*set) : *set;
    }
    if (c == 'x') return single(hexadecimal(2));
    if (c == 'u') return single(unicode_escape());
    if (c == 'c') return single(next("\\c needs a letter") % 32);
    if (c == '0' && !number()) return single(0);
    if (c == 'k' || (c >= '0' && c <= '9')) unsupported("a backreference");
    if ((c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z')) {
      malformed(fmt::format("\\{} is not an escape in ECMAScript", static_cast<char>(c)));
    }
    return single(c);
  }

  char32_t unicode_escape() {
    if (take(U"{")) {
      char32_t value = hexadecimal(1);
      while (value <= kLastCodePoint && !take(U"}")) value = value * 16 + hexadecimal(1);
      if (value > kLastCodePoint) malformed("a code point is too large");
      return value;
    }
    const char32_t unit = hexadecimal(4);
    const size_t after = position_;
    if (unit >> 10 == 0xD800 >> 10 && !sees(U"\\u{") && take(U"\\u")) {
      const char32_t low = hexadecimal(4);
      if (low >> 10 == 0xDC00 >> 10) return 0x10000 + ((unit & 0x3FF) << 10 | (low & 0x3FF));
    }
    position_ = after;
    return unit;
  }

  char32_t hexadecimal(int digits) {
    constexpr std::u32string_view kDigits = U"0123456789abcdefABCDEF";
    constexpr std::string_view kReason = "an escape lacks a hexadecimal digit";
    char32_t value = 0;
    for (int digit = 0; digit < digits; ++digit) {
      const size_t index = kDigits.find(next(kReason));
      if (index == std::u32string_view::npos) malformed(kReason);
      value = value * 16 + static_cast<char32_t>(index < 16 ? index : index - 6);
    }
    return value;
  }

  std::u32string text_;
  size_t position_ = 0;
  Budget& budget_;
};

}  // namespace

Regex parse_regex(std::string_view pattern, Budget& budget) { return Parser(pattern, budget).whole(); }

}  // namespace isotone::grammar
