#include "text/tokenizer/pattern_syntax.h"

#include <algorithm>
#include <array>

#include "base/fail.h"

namespace isotone {
namespace {

struct Shorthand {
  char letter;
  char negated_letter;
  std::string_view members;
};

// PCRE2 counts U+180E as a space, leaves marks out of \w, and reads \h as a horizontal space.
constexpr std::array<Shorthand, 4> kShorthands = {{
    {'s', 'S', R"(\t-\r\x20\x85\xA0\x{1680}\x{2000}-\x{200A}\x{2028}\x{2029}\x{202F}\x{205F}\x{3000})"},
    {'w', 'W', R"(\p{Alphabetic}\p{M}\p{Nd}\p{Pc})"},
    {'d', 'D', R"(\p{Nd})"},
    {'h', 'H', "0-9A-Fa-f"},
}};

class Translator {
 public:
  Translator(std::string_view expression, std::string_view source)
      : expression_(expression), source_(source), rest_(expression) {}

  std::string run() {
    while (!rest_.empty()) {
      if (rest_.size() > 1 && rest_[0] == '\\') {
        escape();
      } else if (class_depth_ > 0) {
        class_member();
      } else {
        plain();
      }
    }
    return result_;
  }

 private:
  [[noreturn]] void refuse(std::string_view construct) const {
    fail("{}: the pattern {:?} uses {}, which is not supported", source_, expression_, construct);
  }

  std::string_view take(size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  void escape() {
    const char letter = rest_[1];
    const auto* shorthand = std::find_if(kShorthands.begin(), kShorthands.end(), [&](const Shorthand& entry) {
      return entry.letter == letter || entry.negated_letter == letter;
    });
    if (shorthand != kShorthands.end()) {
      take(2);
      expand(*shorthand, letter == shorthand->negated_letter);
    } else if (letter == 'u') {
      result_ += fmt::format("\\x{{{}}}", take(6).substr(2));
    } else if ((letter == 'p' || letter == 'P' || letter == 'x') && rest_.substr(2).starts_with('{')) {
      result_ += take(std::min(rest_.find('}'), rest_.size()) + 1);
    } else {
      result_ += take(2);
    }
  }

  void expand(const Shorthand& shorthand, bool negated) {
    if (class_depth_ == 0) {
      result_ += fmt::format("[{}{}]", negated ? "^" : "", shorthand.members);
    } else if (!negated) {
      result_ += shorthand.members;
    } else if (shorthand.letter == 's') {
      result_ += "\\P{White_Space}";
    } else {
      refuse(fmt::format("\\{} inside a class", shorthand.negated_letter));
    }
  }

  // A class inside a class is a union, so its brackets can go.
  void class_member() {
    if (rest_.starts_with("&&")) refuse("an intersection of classes");
    if (rest_.starts_with("[^") || rest_.starts_with("[:")) refuse("a negated or named class inside a class");
    const char c = take(1)[0];
    if (c == '[') {
      ++class_depth_;
    } else if (c != ']' || --class_depth_ == 0) {
      result_ += c;
    }
  }

  void plain() {
    if (rest_.starts_with("}+")) refuse("a repeat of a counted repeat");
    if (rest_.starts_with("(?m")) refuse("the option m");
    if (rest_.starts_with("{,")) {
      take(2);
      result_ += "{0,";
      return;
    }
    if (rest_[0] == '[') class_depth_ = 1;
    result_ += take(1);
  }

  std::string_view expression_;
  std::string_view source_;
  std::string_view rest_;
  std::string result_;
  int class_depth_ = 0;
};

}  // namespace

std::string to_pcre2_syntax(std::string_view expression, std::string_view source) {
  return Translator(expression, source).run();
}

}  // namespace isotone
