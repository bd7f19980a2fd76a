#include "text/json_string.h"

#include <fmt/core.h>

namespace isotone {

void append_escaped(std::string& json, std::string_view text) {
  constexpr std::string_view kSpecial = "\"\\\n\r\t\b\f";
  constexpr std::string_view kLetters = "\"\\nrtbf";
  for (const char c : text) {
    if (const size_t index = kSpecial.find(c); index != std::string_view::npos) {
      json += {'\\', kLetters[index]};
    } else if (static_cast<unsigned char>(c) < ' ') {
      json += fmt::format("\\u{:04x}", int{c});
    } else {
      json += c;
    }
  }
}

std::string json_string(std::string_view text) {
  std::string json(1, '"');
  append_escaped(json, text);
  return json += '"';
}

}  // namespace isotone
