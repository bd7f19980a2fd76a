// Walks JSON text without building values, for files whose bulk must be read quickly.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace isotone {

// `Scanner` derives from it, and supplies read_string() and a throwing expected(what).
template <class Scanner>
struct JsonCursor {
  std::string_view text;
  size_t at = 0;

  // The next character that is not white space.
  char peek() {
    for (; at < text.size(); ++at) {
      const char c = text[at];
      if (c != ' ' && c != '\n' && c != '\r' && c != '\t') return c;
    }
    scanner().expected("more");
  }

  bool accept(char c) {
    if (peek() != c) return false;
    ++at;
    return true;
  }

  void expect(char c) {
    if (!accept(c)) scanner().expected(std::string{'\'', c, '\''});
  }

  template <class Read>
  void each_item(char open, char close, const Read& read) {
    expect(open);
    if (accept(close)) return;
    read();
    while (accept(',')) read();
    expect(close);
  }

  template <class Read>
  void each_member(const Read& read) {
    each_item('{', '}', [&] {
      const std::string_view key = scanner().read_string();
      expect(':');
      read(key);
    });
  }

  // Gives the value's text, which it does not check.
  std::string_view skip_value() {
    const size_t begin = at;
    for (int64_t depth = 0;;) {
      const char c = peek();
      if (depth == 0 && (c == ',' || c == '}' || c == ']')) return text.substr(begin, at - begin);
      if (c == '"') {
        scanner().read_string();
        continue;
      }
      if (c == '{' || c == '[') ++depth;
      if (c == '}' || c == ']') --depth;
      ++at;
    }
  }

 private:
  Scanner& scanner() { return static_cast<Scanner&>(*this); }
};

}  // namespace isotone
