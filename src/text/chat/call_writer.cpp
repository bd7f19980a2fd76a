#include "text/chat/call_writer.h"

#include <nlohmann/json.hpp>
#include <utility>

#include "text/json_string.h"
#include "text/reply/value_reader.h"

namespace isotone {
namespace {

void append_value(std::string& text, const Json& value, Notation notation) {
  if (value.is_structured()) {
    text += value.is_array() ? '[' : '{';
    const char* separator = "";
    for (const auto& item : value.items()) {
      text += std::exchange(separator, ", ");
      if (value.is_object()) text += json_string(item.key()) + ": ";
      append_value(text, item.value(), notation);
    }
    text += value.is_array() ? ']' : '}';
  } else if (value.is_string()) {
    text += json_string(value.get_ref<const std::string&>());
  } else if (notation == Notation::python && !value.is_number()) {
    text += value.is_null() ? "None" : value.get<bool>() ? "True" : "False";
  } else {
    text += value.dump();
  }
}

std::string arguments_text(const Json& arguments, Notation notation) {
  if (notation != Notation::python) return spaced_json(arguments);
  std::string text;
  for (const auto& item : arguments.items()) {
    if (!text.empty()) text += ", ";
    text += (is_bare_key(item.key()) ? item.key() : json_string(item.key())) + "=";
    append_value(text, item.value(), notation);
  }
  return text + ")";
}

}  // namespace

std::string spaced_json(const Json& value) {
  std::string text;
  append_value(text, value, Notation::json);
  return text;
}

void write_calls(const CallStyle& style, const Json& calls, std::vector<TextPart>& parts) {
  const auto markup = [&](std::string text) { parts.push_back({std::move(text), /*is_markup=*/true}); };
  const std::string start = style.open + style.list.begin;
  const std::string between = style.list.separator.empty() ? '\n' + start : style.list.separator;
  for (size_t index = 0; index < calls.size(); ++index) {
    const Json& function = calls[index]["function"];
    markup(index == 0 ? start : between);
    parts.push_back({fill_pattern(style.heads[0], function["name"].get_ref<const std::string&>()) +
                     arguments_text(function["arguments"], style.notation)});
    markup(style.tails[0]);
  }
  markup(style.list.end);
}

}  // namespace isotone
