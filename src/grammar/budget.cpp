#include "grammar/budget.h"

#include "base/fail.h"
#include "text/json_string.h"
#include "text/tokenizer/utf8.h"

namespace isotone::grammar {
namespace {

std::string shortened(std::string_view text) {
  constexpr size_t kLongest = 80;
  std::string result;
  append_repaired(result, text.substr(0, kLongest));
  return text.size() > kLongest ? result + "..." : result;
}

std::string pointer_to(const Place* place) {
  if (place == nullptr || place->parent == nullptr) return "#";
  std::string pointer = pointer_to(place->parent) + "/";
  for (const char c : shortened(place->name)) {
    if (c == '~' || c == '/') {
      pointer += c == '~' ? "~0" : "~1";
    } else {
      pointer +=
          static_cast<uint8_t>(c) < ' ' ? fmt::format("%{:02X}", static_cast<int>(c)) : std::string(1, c);
    }
  }
  return pointer;
}

}  // namespace

void Budget::refuse(std::string_view reason) const {
  fail_usage("{}: at {}: {}", source_, pointer_to(place_), reason);
}

void Budget::refuse_more() const {
  if (most_ == kSchemaUnits) refuse("the schema is too complex to compile; simplify it");
  fail_usage("{}: the schemas up to here are too complex to compile together; offer fewer or simpler tools",
             source_);
}

std::string excerpt(std::string_view text) { return json_string(shortened(text)); }

}  // namespace isotone::grammar
