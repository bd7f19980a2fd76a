#include "text/reply/value_reader.h"

#include <fmt/core.h>

#include <algorithm>

#include "text/json_string.h"

namespace isotone {
namespace {

constexpr size_t kNowhere = std::string_view::npos;
constexpr std::string_view kWordCharacters =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+-.";

bool ends_bare_key(char c) {
  return static_cast<unsigned char>(c) <= ' ' || std::string_view("\"':=<,(){}[]\\").find(c) != kNowhere;
}

// Removes one of `characters` from the start, if it is there.
bool take(std::string_view& text, std::string_view characters) {
  const bool found = !text.empty() && characters.find(text[0]) != kNowhere;
  if (found) text.remove_prefix(1);
  return found;
}

bool take_digits(std::string_view& text) {
  const size_t size = std::min(text.find_first_not_of("0123456789"), text.size());
  text.remove_prefix(size);
  return size > 0;
}

bool is_number(std::string_view word) {
  take(word, "-");
  if (!take(word, "0") && !take_digits(word)) return false;
  if (take(word, ".") && !take_digits(word)) return false;
  if (!take(word, "eE")) return word.empty();
  take(word, "+-");
  return take_digits(word) && word.empty();
}

// Empty if it is no value.
std::string_view word_as_json(std::string_view word) {
  if (word == "true" || word == "True") return "true";
  if (word == "false" || word == "False") return "false";
  if (word == "null" || word == "None") return "null";
  return is_number(word) ? word : "";
}

// `text` starts with a backslash. As in Python, one that starts no escape stands for itself.
Progress read_escape(std::string_view& text, std::string& json) {
  if (text.size() < 2) return Progress::unfinished;
  const size_t digits = text[1] == 'u' ? 4 : text[1] == 'x' ? 2 : 0;
  const std::string_view code = text.substr(2, digits);
  const bool is_code = digits > 0 && code.find_first_not_of("0123456789abcdefABCDEF") == kNowhere;
  if (is_code && code.size() < digits) return Progress::unfinished;
  size_t size = 2 + digits;
  if (is_code) {
    json += fmt::format("\\u{:0>4}", code);
  } else if (std::string_view("\"\\/bfnrt").find(text[1]) != kNowhere) {
    json += text.substr(0, 2);
  } else if (text[1] == '\'') {
    json += '\'';
  } else {
    json += "\\\\";
    size = 1;
  }
  text.remove_prefix(size);
  return Progress::whole;
}

}  // namespace

bool is_bare_key(std::string_view key) {
  return !key.empty() && std::none_of(key.begin(), key.end(), ends_bare_key);
}

void ValueReader::open_object(char closer, std::string& json) {
  json += '{';
  closers_ += closer;
  expect_ = Expect::first_key;
}

Progress ValueReader::read(std::string_view& text, std::string& json) {
  while (expect_ != Expect::nothing) {
    if (text.empty()) return Progress::unfinished;
    const Progress step = string_end_.empty() ? read_markup(text, json) : read_string(text, json);
    if (step != Progress::whole) return step;
  }
  return Progress::whole;
}

Progress ValueReader::read_markup(std::string_view& text, std::string& json) {
  const char c = text[0];
  const bool may_close =
      expect_ == Expect::comma || expect_ == Expect::first_item || expect_ == Expect::first_key;
  if (is_whitespace(c)) {
    if (!closers_.empty()) json += c;
  } else if (may_close && c == closers_.back()) {
    json += c == ']' ? ']' : '}';
    closers_.pop_back();
    end_value();
  } else if (expect_ == Expect::comma) {
    if (c != ',') return Progress::malformed;
    json += ',';
    expect_ = closers_.back() == ']' ? Expect::value : Expect::key;
  } else if (expect_ == Expect::colon) {
    if (c != ':' && c != '=') return Progress::malformed;
    json += ':';
    expect_ = Expect::value;
  } else {
    return read_value(text, json);
  }
  text.remove_prefix(1);
  return Progress::whole;
}

Progress ValueReader::read_value(std::string_view& text, std::string& json) {
  for (const std::string_view quote : {quote_, std::string_view("\""), std::string_view("'")}) {
    const Progress progress = quote.empty() ? Progress::malformed : match_exactly(quote, text);
    if (progress == Progress::malformed) continue;
    if (progress == Progress::whole) {
      json += '"';
      string_end_ = quote;
      text.remove_prefix(quote.size());
    }
    return progress;
  }
  if (expects_key()) return read_bare_key(text, json);
  if (take(text, "{")) {
    open_object('}', json);
  } else if (take(text, "[")) {
    json += '[';
    closers_ += ']';
    expect_ = Expect::first_item;
  } else {
    const size_t size = text.find_first_not_of(kWordCharacters);
    if (size == kNowhere) return Progress::unfinished;
    const std::string_view word = word_as_json(text.substr(0, size));
    if (word.empty()) return Progress::malformed;
    json += word;
    text.remove_prefix(size);
    end_value();
  }
  return Progress::whole;
}

Progress ValueReader::read_bare_key(std::string_view& text, std::string& json) {
  const size_t size = std::find_if(text.begin(), text.end(), ends_bare_key) - text.begin();
  if (size == text.size()) return Progress::unfinished;
  if (size == 0) return Progress::malformed;
  json += json_string(text.substr(0, size));
  text.remove_prefix(size);
  expect_ = Expect::colon;
  return Progress::whole;
}

Progress ValueReader::read_string(std::string_view& text, std::string& json) {
  const Progress end = match_exactly(string_end_, text);
  if (end == Progress::unfinished) return end;
  if (end == Progress::malformed) {
    if (text[0] == '\\' && string_end_ != quote_) return read_escape(text, json);
    append_escaped(json, text.substr(0, 1));
    text.remove_prefix(1);
    return Progress::whole;
  }
  json += '"';
  text.remove_prefix(string_end_.size());
  string_end_ = {};
  if (expects_key()) {
    expect_ = Expect::colon;
  } else {
    end_value();
  }
  return Progress::whole;
}

}  // namespace isotone
