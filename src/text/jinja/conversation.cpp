#include "text/jinja/conversation.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <string>

#include "base/fail.h"

namespace isotone::jinja {
namespace {

constexpr size_t kLongestRole = 64;

// mixed_text() gives a binary value, which JSON has no way to write, and then pairs [text, is_markup].
Text from_mixed_text(const Json& parts) {
  Text text;
  for (size_t at = 1; at < parts.size(); ++at) {
    text.append(parts[at][0].get_ref<const std::string&>(),
                parts[at][1].get<bool>() ? Origin::template_text : Origin::conversation);
  }
  return text;
}

Value from_json(const Json& json, Origin origin) {
  const Budget::Level level;
  if (json.is_array() && !json.empty() && json[0].is_binary()) return from_mixed_text(json);
  if (json.is_string()) return Text(json.get_ref<const std::string&>(), origin);
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_unsigned()) return Integer{json.get<uint64_t>()};
  if (json.is_number_integer()) return Integer{json.get<int64_t>()};
  if (json.is_number_float()) return json.get<double>();
  if (json.is_array()) {
    List items;
    for (const Json& item : json) items.push(from_json(item, origin));
    return items;
  }
  if (!json.is_object()) return {};
  Dict members;
  for (const auto& [key, member] : json.get_ref<const Json::object_t&>()) {
    members.set(Text(key, origin), from_json(member, origin));
  }
  return members;
}

// None when absent.
Value field(const Dict& object, std::string_view name) {
  const Value* found = object.find(Text(name));
  return found != nullptr ? *found : Value();
}

Dict with_field(const Dict& object, std::string_view name, Value value) {
  Dict changed;
  for (const Dict::Entry& entry : object) changed.set(entry.key, entry.value);
  changed.set(Text(name), std::move(value));
  return changed;
}

// Checks that `value` is an array of objects, and converts each, which is told its own path.
List convert_objects(const Value& value, const std::string& path,
                     Value (*convert)(const Value& object, const std::string& path)) {
  if (!value.is(Type::list)) fail_usage("{} must be an array of objects", path);
  List converted;
  for (const Value item : value.list()) {
    const std::string item_path = fmt::format("{}[{}]", path, converted.size());
    if (!item.is(Type::dict)) fail_usage("{} must be an object", item_path);
    converted.push(convert(item, item_path));
  }
  return converted;
}

// OpenAI's clients send the arguments as a string of JSON, and an empty one for none.
Value with_parsed_arguments(const Value& function, const std::string& path) {
  const Value arguments = field(function.dict(), "arguments");
  if (!arguments.is(Type::text)) return function;
  std::string_view text = arguments.text().bytes();
  if (text.find_first_not_of(" \t\r\n") == Text::kNowhere) text = "{}";
  Json parsed;
  try {
    parsed = parse_json(text, path + ".arguments");
  } catch (const Error& error) {
    fail_usage("{}", error.what());
  }
  return with_field(function.dict(), "arguments", from_json(parsed, Origin::conversation));
}

Value convert_tool_call(const Value& call, const std::string& path) {
  const Value function = field(call.dict(), "function");
  if (function.is(Type::none)) return with_parsed_arguments(call, path);
  if (!function.is(Type::dict)) fail_usage("{}.function must be an object with a name and arguments", path);
  return with_field(call.dict(), "function", with_parsed_arguments(function, path + ".function"));
}

// Templates build tokens such as '<|' + role + '|>', so a role counts as their own text.
Text checked_role(const Value& role, const std::string& path) {
  const std::string_view word = role.is(Type::text) ? role.text().bytes() : "";
  const auto is_plain = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' || c == '-';
  };
  if (word.empty() || word.size() > kLongestRole || !std::all_of(word.begin(), word.end(), is_plain)) {
    fail_usage("{}.role must be a plain word, such as system, user, assistant or tool", path);
  }
  return Text(word);
}

void check_content(const Value& content, std::string_view role, const std::string& path) {
  const bool is_missing = content.is(Type::none) && role == "user";
  if (is_missing || (content.is_number() && role != "tool")) {
    fail_usage("{}.content must be a string or an array of parts", path);
  }
}

// Transformers drops null fields, and offers reasoning under both of the names that templates read.
Value convert_message(const Value& message, const std::string& path) {
  const Dict& given = message.dict();
  const Text role = checked_role(field(given, "role"), path);
  check_content(field(given, "content"), role.bytes(), path);
  Value reasoning;
  for (const char* name : {"reasoning_content", "thinking", "reasoning"}) {
    if (reasoning.is(Type::none)) reasoning = field(given, name);
  }

  Dict result;
  if (!reasoning.is(Type::none)) result.set(Text("thinking"), reasoning);
  for (const Dict::Entry& entry : given) {
    if (!entry.value.is(Type::none)) result.set(entry.key, entry.value);
  }
  if (!reasoning.is(Type::none)) result.set(Text("reasoning_content"), reasoning);
  result.set(Text("role"), role);
  if (const Value calls = field(given, "tool_calls"); !calls.is(Type::none)) {
    result.set(Text("tool_calls"), convert_objects(calls, path + ".tool_calls", convert_tool_call));
  }
  return result;
}

void add_conversation(const Json& json, Dict& result) {
  if (!json.is_object())
    fail_usage("a conversation must be an object: {{\"messages\": [...], \"tools\": [...]}}");
  for (const auto& member : json.get_ref<const Json::object_t&>()) {
    if (member.first != "messages" && member.first != "tools") {
      fail_usage("a conversation has only messages and tools, not {:.80}",
                 Json(member.first).dump(-1, ' ', true, Json::error_handler_t::replace));
    }
  }
  const Value conversation = from_json(json, Origin::conversation);
  const List messages = convert_objects(field(conversation.dict(), "messages"), "messages", convert_message);
  if (messages.empty()) fail_usage("messages is empty; give at least one");
  result.set(Text("messages"), messages);
  const Value tools = field(conversation.dict(), "tools");
  const auto unchanged = [](const Value& tool, const std::string&) { return tool; };
  result.set(Text("tools"), tools.is(Type::none) ? tools : convert_objects(tools, "tools", unchanged));
}

}  // namespace

Dict template_variables(const Json& conversation, const Json& variables) {
  Dict result;
  add_conversation(conversation, result);
  result.set(Text("documents"), {});
  result.set(Text("add_generation_prompt"), false);
  if (variables.is_null()) return result;
  if (!variables.is_object()) fail_usage("a template's variables must be an object");
  for (const auto& [name, value] : variables.get_ref<const Json::object_t&>()) {
    if (name == "messages" || name == "tools")
      fail_usage("give {} in the conversation, not as a variable", name);
    result.set(Text(name),
               from_json(value, name == "documents" ? Origin::conversation : Origin::template_text));
  }
  return result;
}

void add_given_variables(const Json& given, Dict& variables) {
  for (const auto& [name, value] : given.get_ref<const Json::object_t&>()) {
    variables.set(Text(name), from_json(value, Origin::conversation));
  }
}

}  // namespace isotone::jinja
