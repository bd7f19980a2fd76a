#include "text/jinja/located_error.h"

#include <fmt/core.h>

#include <string>

namespace isotone::jinja {

Error error_at(std::string_view source, int line, const Error& reason) {
  constexpr size_t kLongestReason = 1000;
  std::string text;
  for (const char c : std::string_view(reason.what())) {
    const bool starts_character = (c & 0xC0) != 0x80;
    if (text.size() >= kLongestReason + (starts_character ? 0 : 3)) {
      text += "...";
      break;
    }
    text += static_cast<unsigned char>(c) < ' ' ? ' ' : c;
  }
  return Error(fmt::format("{}:{}: {}", source, line, text), reason.kind());
}

}  // namespace isotone::jinja
