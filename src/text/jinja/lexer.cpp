#include "text/jinja/lexer.h"

#include <algorithm>
#include <optional>
#include <string>

#include "base/fail.h"
#include "base/saved_text.h"
#include "text/jinja/located_error.h"
#include "text/jinja/numbers.h"
#include "text/jinja/unicode.h"

namespace isotone::jinja {
namespace {

bool is_decimal(char c) { return c >= '0' && c <= '9'; }

std::string_view without_trailing_space(std::string_view text) {
  while (!text.empty()) {
    const Character last = character_before(text, text.size());
    if (!is_space(last.code)) break;
    text.remove_suffix(last.size);
  }
  return text;
}

// Appends the meaning of the escape at the start of `rest`, which follows a backslash, and returns its size.
size_t append_escape(std::string& out, std::string_view rest) {
  constexpr std::string_view kLetters = "\\'\"abfnrtv";
  constexpr std::string_view kMeanings = "\\'\"\a\b\f\n\r\t\v";
  if (rest[0] == '\n') return 1;
  if (const size_t at = kLetters.find(rest[0]); at != Text::kNowhere) {
    out += kMeanings[at];
    return 1;
  }
  std::string_view digits = rest.substr(0, 3);
  digits = digits.substr(0, digits.find_first_not_of("01234567"));
  const size_t hex_kind = std::string_view("xuU").find(rest[0]);
  if (digits.empty() && hex_kind == Text::kNowhere) {
    out += '\\';
    return 0;
  }
  const bool hex = digits.empty();
  const size_t count = hex ? size_t{2} << hex_kind : digits.size();
  if (hex) digits = rest.substr(1, count);
  const Integer code = parse_integer(digits, hex ? 16 : 8).value_or(-1);
  if (digits.size() < count || code < 0 || code > 0x10FFFF || (code >= 0xD800 && code < 0xE000)) {
    fail("a string has an invalid \\{} escape", rest[0]);
  }
  append_utf8(out, static_cast<char32_t>(code));
  return count + (hex ? 1 : 0);
}

class Lexer {
 public:
  explicit Lexer(std::string_view text) : text_(text) {}

  std::vector<Token> run() {
    while (at_ < text_.size()) read_data_and_tag();
    add(Token::Kind::end, 0);
    return std::move(tokens_);
  }

  int line() const { return line_; }

 private:
  char peek(size_t at) const { return at < text_.size() ? text_[at] : '\0'; }
  bool has(size_t at, std::string_view wanted) const { return text_.substr(at).starts_with(wanted); }

  size_t after_space(size_t at) const {
    while (at < text_.size()) {
      const Character next = character_at(text_, at);
      if (!is_space(next.code)) break;
      at += next.size;
    }
    return at;
  }

  size_t after_sign(size_t at) const { return at + (peek(at) == '-' || peek(at) == '+' ? 1 : 0); }

  // Where text resumes if the tag closes at `at`: past the whitespace that goes with the tag.
  std::optional<size_t> after_close(size_t at, std::string_view close) const {
    const size_t end = after_sign(at) + close.size();
    if (!has(after_sign(at), close)) return std::nullopt;
    if (peek(at) == '-') return after_space(end);
    return end + (peek(at) != '+' && close != "}}" && peek(end) == '\n' ? 1 : 0);
  }

  // The position of the closing delimiter if the tag that opens at `at` is {% word %}.
  std::optional<size_t> close_of_bare_tag(size_t at, std::string_view word) const {
    const size_t start = after_space(after_sign(at + 2));
    if (!has(at, "{%") || !has(start, word)) return std::nullopt;
    const size_t close = after_space(start + word.size());
    return has(after_sign(close), "%}") ? std::optional(close) : std::nullopt;
  }

  void move_to(size_t at) {
    line_ += static_cast<int>(std::count(text_.begin() + at_, text_.begin() + at, '\n'));
    at_ = at;
  }

  void add(Token::Kind kind, size_t size, Value value = {}) {
    tokens_.push_back({kind, line_, text_.substr(at_, size), std::move(value)});
    move_to(at_ + size);
  }

  // Reads up to the tag that opens at `tag`, less the whitespace which that tag removes.
  void read_data(size_t tag) {
    std::string_view data = text_.substr(at_, tag - at_);
    if (peek(tag + 2) == '-') {
      data = without_trailing_space(data);
    } else if (tag < text_.size() && peek(tag + 1) != '{' && peek(tag + 2) != '+') {
      const size_t line_start = data.rfind('\n') + 1;
      const bool starts_line = line_start > 0 || at_ == 0 || text_[at_ - 1] == '\n';
      if (starts_line && without_trailing_space(data).size() <= line_start) data = data.substr(0, line_start);
    }
    if (!data.empty()) add(Token::Kind::data, data.size(), Text(data));
    move_to(tag);
  }

  void read_data_and_tag() {
    size_t tag = text_.find('{', at_);
    while (tag != Text::kNowhere && std::string_view("{%#").find(peek(tag + 1)) == Text::kNowhere)
      tag = text_.find('{', tag + 1);
    read_data(std::min(tag, text_.size()));
    if (tag == Text::kNowhere) return;
    if (peek(tag + 1) == '#') {
      skip_comment();
    } else if (const std::optional<size_t> close = close_of_bare_tag(tag, "raw")) {
      move_to(peek(*close) == '-' ? after_space(*close + 3) : after_sign(*close) + 2);
      read_raw();
    } else {
      read_tag(peek(tag + 1) == '{' ? "}}" : "%}");
    }
  }

  void skip_comment() {
    for (size_t at = after_sign(at_ + 2); at < text_.size(); ++at) {
      if (const std::optional<size_t> end = after_close(at, "#}")) return move_to(*end);
    }
    fail("a comment is never closed with #}}");
  }

  void read_raw() {
    for (size_t tag = text_.find("{%", at_); tag != Text::kNowhere; tag = text_.find("{%", tag + 1)) {
      if (const std::optional<size_t> close = close_of_bare_tag(tag, "endraw")) {
        read_data(tag);
        return move_to(after_close(*close, "%}").value_or(text_.size()));
      }
    }
    fail("'raw' is never closed with 'endraw'");
  }

  void read_tag(std::string_view close) {
    const size_t start = after_sign(at_ + 2);
    add(Token::Kind::symbol, 2);
    move_to(start);
    for (int brackets = 0; after_space(at_) < text_.size();) {
      move_to(after_space(at_));
      if (const std::optional<size_t> end = brackets <= 0 ? after_close(at_, close) : std::nullopt) {
        tokens_.push_back({Token::Kind::symbol, line_, close, {}});
        return move_to(*end);
      }
      if (std::string_view("([{").find(peek(at_)) != Text::kNowhere) ++brackets;
      if (std::string_view(")]}").find(peek(at_)) != Text::kNowhere) --brackets;
      read_token();
    }
  }

  void read_token() {
    const char first = peek(at_);
    if (first == '"' || first == '\'') return read_string();
    if (is_decimal(first)) return read_number();
    if (const size_t end = after_word(at_); end > at_) return add(Token::Kind::name, end - at_);
    for (const std::string_view pair : {"//", "**", "==", "!=", "<=", ">="}) {
      if (has(at_, pair)) return add(Token::Kind::symbol, 2);
    }
    if (std::string_view("+-*/%~[](){}<>=.:|,").find(first) == Text::kNowhere) {
      fail("unexpected character '{}'", text_.substr(at_, character_at(text_, at_).size));
    }
    add(Token::Kind::symbol, 1);
  }

  size_t after_word(size_t at) const {
    while (at < text_.size()) {
      const Character next = character_at(text_, at);
      if (next.code != '_' && !is_letter(next.code) && !is_digit(next.code)) break;
      at += next.size;
    }
    return at;
  }

  size_t after_digits(size_t at) const {
    while (is_decimal(peek(at)) || (peek(at) == '_' && is_decimal(peek(at + 1)))) ++at;
    return at;
  }

  void read_number() {
    const bool prefixed =
        peek(at_) == '0' && std::string_view("xXoObB").find(peek(at_ + 1)) != Text::kNowhere;
    const size_t whole = prefixed ? after_word(at_) : after_digits(at_);
    size_t end = whole;
    // In `rows.0.1` the digits are positions.
    if (!prefixed && text_[at_ - 1] != '.') {
      if (peek(end) == '.' && is_decimal(peek(end + 1))) end = after_digits(end + 1);
      const size_t exponent = after_sign(end + 1);
      if ((peek(end) == 'e' || peek(end) == 'E') && is_decimal(peek(exponent))) end = after_digits(exponent);
    }
    const std::string_view spelling = text_.substr(at_, end - at_);
    if (end > whole) {
      if (const auto real = parse_real(spelling)) return add(Token::Kind::number, spelling.size(), *real);
    } else if (const auto integer = parse_integer(spelling, 0)) {
      return add(Token::Kind::number, spelling.size(), *integer);
    }
    fail("'{}' is not a number", spelling);
  }

  void read_string() {
    std::string value;
    for (size_t at = at_ + 1; at < text_.size(); ++at) {
      if (text_[at] == text_[at_]) return add(Token::Kind::string, at + 1 - at_, Text(value));
      if (text_[at] == '\\' && at + 1 < text_.size()) {
        at += append_escape(value, text_.substr(at + 1));
      } else {
        value += text_[at];
      }
    }
    fail("a string is never closed");
  }

  std::string_view text_;
  size_t at_ = 0;
  int line_ = 1;
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> lex(std::string_view text, std::string_view source) {
  if (text.ends_with('\n')) text.remove_suffix(1);
  Lexer lexer(text);
  try {
    return lexer.run();
  } catch (const Error& error) {
    throw error_at(source, lexer.line(), error);
  }
}

}  // namespace isotone::jinja
