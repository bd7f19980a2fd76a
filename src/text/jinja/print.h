// Values as text: Python's str(), repr() and json.dumps().
#pragma once

#include <optional>

#include "text/jinja/value.h"

namespace isotone::jinja {

Text to_text(const Value& value);
Text to_repr(const Value& value);

struct JsonStyle {
  bool ensure_ascii = false;
  bool sort_keys = false;
  std::optional<Text> indent;  // unset for a single line
  Text item_separator;
  Text key_separator;
};

Text to_json(const Value& value, const JsonStyle& style);

}  // namespace isotone::jinja
