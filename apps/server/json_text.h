// JSON that is written and never read again, so it is text from the start.
#pragma once

#include <concepts>
#include <cstddef>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace isotone::server {

class JsonText {
 public:
  JsonText(std::nullptr_t = nullptr) : text_("null") {}
  template <std::integral Number>
  JsonText(Number value)
      : text_(!std::same_as<Number, bool> ? std::to_string(value)
              : value                     ? "true"
                                          : "false") {}
  // One that is not finite is null.
  JsonText(float value);
  JsonText(double value);
  // Bytes that are not UTF-8 become U+FFFD.
  JsonText(std::string_view value);
  JsonText(const std::string& value) : JsonText(std::string_view(value)) {}
  JsonText(const char* value) : JsonText(std::string_view(value)) {}
  template <class Value>
  JsonText(const std::optional<Value>& value) : JsonText(value ? JsonText(*value) : JsonText()) {}
  template <class Value>
  JsonText(const std::vector<Value>& values) : text_("[]") {
    for (const Value& value : values) push(value);
  }

  // `text` is valid JSON.
  static JsonText verbatim(std::string text);

  // To an object.
  JsonText& add(std::string_view key, const JsonText& value);
  // To a list.
  JsonText& push(const JsonText& value);

  const std::string& text() const { return text_; }

 private:
  void insert(std::string_view start, std::string_view rest);

  std::string text_;
};

JsonText object(std::initializer_list<std::pair<std::string_view, JsonText>> members = {});
JsonText list(std::initializer_list<JsonText> items = {});
JsonText text_or_null(std::string_view text);

bool is_utf8(std::string_view bytes);

}  // namespace isotone::server
