#include "text/tokenizer/json_scanner.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "base/fail.h"
#include "base/json_cursor.h"
#include "base/saved_text.h"
#include "text/tokenizer/vocabulary.h"

namespace isotone {
namespace {

class Scanner : public JsonCursor<Scanner> {
 public:
  Scanner(std::string_view json, std::string_view source) : JsonCursor{json}, source_(source) {}

  ScannedTokenizer run() {
    constexpr size_t kSpareIds = 1 << 16;
    result_.id_limit = static_cast<int32_t>(std::min<size_t>(text.size() + kSpareIds, kMaxVocabularySize));
    each_member([&](std::string_view key) {
      if (key == "model" && peek() == '{') {
        each_member([&](std::string_view field) { model_field(field); });
      } else {
        skip_value();
      }
    });
    result_.rest += text.substr(copied_);
    return std::move(result_);
  }

 private:
  friend JsonCursor<Scanner>;

  [[noreturn]] void expected(std::string_view what) const {
    if (at >= text.size()) fail("{}: the JSON ends early; download the file again", source_);
    fail("{}: line {}: expected {}; download the file again", source_,
         std::count(text.begin(), text.begin() + at, '\n') + 1, what);
  }

  // Up to the next quote or backslash.
  std::string_view plain_run() {
    const size_t begin = at;
    while (at < text.size() && text[at] != '"' && text[at] != '\\') ++at;
    if (at + 1 >= text.size()) {
      at = text.size();
      expected("more");
    }
    return text.substr(begin, at - begin);
  }

  std::string_view read_string() {
    expect('"');
    const std::string_view start = plain_run();
    if (text[at++] == '"') return start;
    std::string& value = result_.unescaped.emplace_back(start);
    for (bool more = true; more; more = text[at++] == '\\') {
      append_utf8(value, escape());
      value += plain_run();
    }
    return value;
  }

  // What follows a backslash.
  char32_t escape() {
    constexpr std::string_view kLetters = "\"\\/bfnrt";
    constexpr std::string_view kMeanings = "\"\\/\b\f\n\r\t";
    if (const size_t index = kLetters.find(text[at]); index != std::string_view::npos) {
      ++at;
      return kMeanings[index];
    }
    const char32_t high = code_unit("u");
    if ((high & 0xF800) != 0xD800) return high;
    const char32_t low = code_unit("\\u");
    if (high >= 0xDC00 || (low & 0xFC00) != 0xDC00) expected("a pair of surrogates");
    return 0x10000 + ((high & 0x3FF) << 10 | (low & 0x3FF));
  }

  char32_t code_unit(std::string_view lead) {
    const std::string_view whole = text.substr(at, lead.size() + 4);
    const char* end = whole.data() + whole.size();
    uint16_t unit = 0;
    if (whole.size() != lead.size() + 4 || !whole.starts_with(lead) ||
        std::from_chars(end - 4, end, unit, 16).ptr != end) {
      expected("an escape");
    }
    at += whole.size();
    return unit;
  }

  void model_field(std::string_view field) {
    const char first = peek();
    const size_t begin = at;
    if (field == "vocab" && first == '{') {
      each_member([&](std::string_view token) { vocabulary_entry(token); });
    } else if (field == "merges" && first == '[') {
      each_item('[', ']', [&] { merge(); });
    } else {
      skip_value();
      return;
    }
    result_.rest.append(text.substr(copied_, begin - copied_)).append("null");
    copied_ = at;
  }

  void vocabulary_entry(std::string_view token) {
    peek();
    uint32_t id = kMaxVocabularySize;
    const char* end = std::from_chars(&text[at], text.data() + text.size(), id).ptr;
    if (std::cmp_greater_equal(id, result_.id_limit))
      expected(fmt::format("an id under {} in model.vocab", result_.id_limit));
    if (id >= result_.tokens.size()) result_.tokens.resize(id + 1);
    if (!result_.tokens[id].empty()) expected(fmt::format("one token with id {} in model.vocab", id));
    result_.tokens[id] = token;
    at = end - text.data();
  }

  // Either "left right" or ["left", "right"].
  void merge() {
    if (accept('[')) {
      const std::string_view left = read_string();
      expect(',');
      result_.merges.emplace_back(left, read_string());
      expect(']');
      return;
    }
    const std::string_view both = read_string();
    if (both.starts_with("#version")) return;
    const size_t space = both.find(' ');
    if (space == std::string_view::npos) expected("two tokens in each of model.merges");
    result_.merges.emplace_back(both.substr(0, space), both.substr(space + 1));
  }

  std::string_view source_;
  size_t copied_ = 0;  // text before this is in result_.rest, or left out of it
  ScannedTokenizer result_;
};

}  // namespace

ScannedTokenizer scan_tokenizer_json(std::string_view text, std::string_view source) {
  return Scanner(text, source).run();
}

}  // namespace isotone
