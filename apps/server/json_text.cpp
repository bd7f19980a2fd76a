#include "server/json_text.h"

#include <fmt/core.h>
#include <utf8proc.h>

#include <cmath>

namespace isotone::server {
namespace {

// The bytes of the character that starts `text`, or 0 if it is not UTF-8.
size_t character_size(std::string_view text) {
  utf8proc_int32_t character = 0;
  const utf8proc_ssize_t size =
      utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &character);
  return size > 0 ? size : 0;
}

}  // namespace

JsonText::JsonText(float value) : text_(std::isfinite(value) ? fmt::format("{}", value) : "null") {}

JsonText::JsonText(double value) : text_(std::isfinite(value) ? fmt::format("{}", value) : "null") {}

JsonText::JsonText(std::string_view value) : text_("\"") {
  constexpr std::string_view kEscaped = "\"\\\n\r\t";
  constexpr std::string_view kEscapes = "\"\\nrt";
  while (!value.empty()) {
    const size_t size = character_size(value);
    const std::string_view character = value.substr(0, size == 0 ? 1 : size);
    value.remove_prefix(character.size());
    if (const size_t escape = kEscaped.find(character[0]); escape != std::string_view::npos) {
      text_ += {'\\', kEscapes[escape]};
    } else if (size == 0) {
      text_ += "\\ufffd";
    } else if (static_cast<unsigned char>(character[0]) < ' ') {
      text_ += fmt::format("\\u{:04x}", static_cast<int>(character[0]));
    } else if (character == "\u0085" || character == "\u2028" || character == "\u2029") {
      // Some readers of event streams take these for the end of a line.
      text_ += size == 2 ? "\\u0085" : character == "\u2028" ? "\\u2028" : "\\u2029";
    } else {
      text_ += character;
    }
  }
  text_ += '"';
}

JsonText JsonText::verbatim(std::string text) {
  JsonText json;
  json.text_ = std::move(text);
  return json;
}

JsonText& JsonText::add(std::string_view key, const JsonText& value) {
  insert(JsonText(key).text_ + ':', value.text_);
  return *this;
}

JsonText& JsonText::push(const JsonText& value) {
  insert("", value.text_);
  return *this;
}

void JsonText::insert(std::string_view start, std::string_view rest) {
  const char bracket = text_.back();
  text_.pop_back();
  if (text_.size() > 1) text_ += ',';
  text_.append(start).append(rest) += bracket;
}

JsonText object(std::initializer_list<std::pair<std::string_view, JsonText>> members) {
  JsonText json = JsonText::verbatim("{}");
  for (const auto& [key, value] : members) json.add(key, value);
  return json;
}

JsonText list(std::initializer_list<JsonText> items) {
  JsonText json = JsonText::verbatim("[]");
  for (const JsonText& item : items) json.push(item);
  return json;
}

JsonText text_or_null(std::string_view text) { return text.empty() ? JsonText() : JsonText(text); }

bool is_utf8(std::string_view bytes) {
  for (size_t size = 1; size > 0 && !bytes.empty(); bytes.remove_prefix(size)) size = character_size(bytes);
  return bytes.empty();
}

}  // namespace isotone::server
