#include "text/tokenizer/json_scanner.h"

#include <algorithm>
#include <charconv>

#include "base/fail.h"
#include "base/saved_text.h"
#include "text/tokenizer/vocabulary.h"

namespace isotone {
namespace {

class Scanner {
 public:
  Scanner(std::string_view text, std::string_view source) : text_(text), source_(source) {}

  ScannedTokenizer run() {
    each_member([&](std::string_view key) {
      if (key == "model" && peek() == '{') {
        each_member([&](std::string_view field) { model_field(field); });
      } else {
        skip_value();
      }
    });
    result_.rest += text_.substr(copied_);
    return std::move(result_);
  }

 private:
  [[noreturn]] void expected(std::string_view what) const {
    if (at_ >= text_.size()) fail("{}: the JSON ends early; download the file again", source_);
    fail("{}: line {}: expected {}; download the file again", source_,
         std::count(text_.begin(), text_.begin() + at_, '\n') + 1, what);
  }

  // The next character that is not white space.
  char peek() {
    for (; at_ < text_.size(); ++at_) {
      const char c = text_[at_];
      if (c != ' ' && c != '\n' && c != '\r' && c != '\t') return c;
    }
    expected("more");
  }

  bool accept(char c) {
    if (peek() != c) return false;
    ++at_;
    return true;
  }

  void expect(char c) {
    if (!accept(c)) expected(fmt::format("{:?}", c));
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
      const std::string_view key = string();
      expect(':');
      read(key);
    });
  }

  void skip_value() {
    for (int64_t depth = 0;;) {
      const char c = peek();
      if (depth == 0 && (c == ',' || c == '}' || c == ']')) return;
      if (c == '"') {
        string();
        continue;
      }
      if (c == '{' || c == '[') ++depth;
      if (c == '}' || c == ']') --depth;
      ++at_;
    }
  }

  // Up to the next quote or backslash.
  std::string_view plain_run() {
    const size_t begin = at_;
    while (at_ < text_.size() && text_[at_] != '"' && text_[at_] != '\\') ++at_;
    if (at_ + 1 >= text_.size()) {
      at_ = text_.size();
      expected("more");
    }
    return text_.substr(begin, at_ - begin);
  }

  std::string_view string() {
    expect('"');
    const std::string_view start = plain_run();
    if (text_[at_++] == '"') return start;
    std::string& value = result_.unescaped.emplace_back(start);
    for (bool more = true; more; more = text_[at_++] == '\\') {
      append_utf8(value, escape());
      value += plain_run();
    }
    return value;
  }

  // What follows a backslash.
  char32_t escape() {
    constexpr std::string_view kLetters = "\"\\/bfnrt";
    constexpr std::string_view kMeanings = "\"\\/\b\f\n\r\t";
    if (const size_t index = kLetters.find(text_[at_]); index != std::string_view::npos) {
      ++at_;
      return kMeanings[index];
    }
    const char32_t high = code_unit("u");
    if ((high & 0xF800) != 0xD800) return high;
    const char32_t low = code_unit("\\u");
    if (high >= 0xDC00 || (low & 0xFC00) != 0xDC00) expected("a pair of surrogates");
    return 0x10000 + ((high & 0x3FF) << 10 | (low & 0x3FF));
  }

  char32_t code_unit(std::string_view lead) {
    const std::string_view whole = text_.substr(at_, lead.size() + 4);
    const char* end = whole.data() + whole.size();
    uint16_t unit = 0;
    if (whole.size() != lead.size() + 4 || !whole.starts_with(lead) ||
        std::from_chars(end - 4, end, unit, 16).ptr != end) {
      expected("an escape");
    }
    at_ += whole.size();
    return unit;
  }

  void model_field(std::string_view field) {
    const char first = peek();
    const size_t begin = at_;
    if (field == "vocab" && first == '{') {
      each_member([&](std::string_view token) { vocabulary_entry(token); });
    } else if (field == "merges" && first == '[') {
      each_item('[', ']', [&] { merge(); });
    } else {
      skip_value();
      return;
    }
    result_.rest.append(text_.substr(copied_, begin - copied_)).append("null");
    copied_ = at_;
  }

  void vocabulary_entry(std::string_view token) {
    peek();
    uint32_t id = kMaxVocabularySize;
    const char* end = std::from_chars(&text_[at_], text_.data() + text_.size(), id).ptr;
    if (id >= kMaxVocabularySize) expected(fmt::format("an id under {} in model.vocab", kMaxVocabularySize));
    if (id >= result_.tokens.size()) result_.tokens.resize(id + 1);
    if (!result_.tokens[id].empty()) expected(fmt::format("one token with id {} in model.vocab", id));
    result_.tokens[id] = token;
    at_ = end - text_.data();
  }

  // Either "left right" or ["left", "right"].
  void merge() {
    if (accept('[')) {
      const std::string_view left = string();
      expect(',');
      result_.merges.emplace_back(left, string());
      expect(']');
      return;
    }
    const std::string_view both = string();
    if (both.starts_with("#version")) return;
    const size_t space = both.find(' ');
    if (space == std::string_view::npos) expected("two tokens in each of model.merges");
    result_.merges.emplace_back(both.substr(0, space), both.substr(space + 1));
  }

  std::string_view text_;
  std::string_view source_;
  size_t at_ = 0;
  size_t copied_ = 0;  // text before this is in result_.rest, or left out of it
  ScannedTokenizer result_;
};

}  // namespace

ScannedTokenizer scan_tokenizer_json(std::string_view text, std::string_view source) {
  return Scanner(text, source).run();
}

}  // namespace isotone
