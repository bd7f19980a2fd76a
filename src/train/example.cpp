// Examples as JSON, in the forms that fine-tuning data sets use.
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/json.h"
#include "isotone/training.h"

namespace isotone {
namespace {

// A member of an object, with its path for errors. A null counts as absent.
struct Member {
  const Json* value = nullptr;
  std::string path;

  explicit operator bool() const { return value != nullptr && !value->is_null(); }

  Member operator[](const char* key) const {
    if (!*this || !value->is_object()) fail_usage("{} must be an object", path.empty() ? "an example" : path);
    const auto found = value->find(key);
    return {found == value->end() ? nullptr : &*found, path.empty() ? key : path + "." + key};
  }

  std::string text() const {
    if (!*this) fail_usage("{} is missing", path);
    if (!value->is_string()) fail_usage("{} must be a string; put it in quotes", path);
    return value->get<std::string>();
  }
  std::string text_or_empty() const { return *this ? text() : ""; }

  std::vector<Member> items() const {
    std::vector<Member> items;
    if (!*this) return items;
    if (!value->is_array()) fail_usage("{} must be a list", path);
    for (const Json& item : *value) items.push_back({&item, fmt::format("{}[{}]", path, items.size())});
    return items;
  }
};

std::string read_content(const Member& content) {
  if (!content || !content.value->is_array()) return content.text();
  std::string text;
  for (const Member& part : content.items()) text += part["text"].text();
  return text;
}

ToolCall read_call(const Member& call) {
  const Member arguments = call["function"]["arguments"];
  return {
      .id = call["id"].text_or_empty(),
      .name = call["function"]["name"].text(),
      .arguments = arguments && arguments.value->is_object() ? arguments.value->dump() : arguments.text()};
}

Message read_message(const Member& given) {
  Message message{.role = given["role"].text(),
                  .reasoning = given["reasoning_content"].text_or_empty(),
                  .tool_call_id = given["tool_call_id"].text_or_empty()};
  if (message.role == "developer") message.role = "system";
  for (const Member& call : given["tool_calls"].items()) message.tool_calls.push_back(read_call(call));
  if (given["content"] || message.tool_calls.empty()) message.content = read_content(given["content"]);
  if (const Member weight = given["weight"]; weight && *weight.value != 1) {
    fail_usage("{} must be 1, because every turn of the assistant's is learned", weight.path);
  }
  return message;
}

Tool read_tool(const Member& tool) {
  const Member function = tool["function"];
  const Member parameters = function["parameters"];
  return {.name = function["name"].text(),
          .description = function["description"].text_or_empty(),
          .parameters = parameters ? parameters.value->dump() : ""};
}

Example read_example(const Member& given) {
  const bool pair = given["prompt"] || given["completion"];
  const int forms = (given["messages"] ? 1 : 0) + (pair ? 1 : 0) + (given["text"] ? 1 : 0);
  if (forms != 1) {
    fail_usage(R"(an example needs {}one of "messages", "prompt" with "completion", or "text")",
               forms == 0 ? "" : "only ");
  }
  if (pair) return {.prompt = given["prompt"].text(), .completion = given["completion"].text()};
  if (given["text"]) return {.text = given["text"].text()};
  Example example;
  for (const Member& message : given["messages"].items()) example.messages.push_back(read_message(message));
  if (example.messages.empty()) fail_usage("messages is empty");
  for (const Member& tool : given["tools"].items()) example.tools.push_back(read_tool(tool));
  return example;
}

Json message_json(const Message& message) {
  Json json = {{"role", message.role}, {"content", message.content}};
  if (!message.reasoning.empty()) json["reasoning_content"] = message.reasoning;
  if (!message.tool_call_id.empty()) json["tool_call_id"] = message.tool_call_id;
  for (const ToolCall& call : message.tool_calls) {
    json["tool_calls"].push_back({{"id", call.id},
                                  {"type", "function"},
                                  {"function", {{"name", call.name}, {"arguments", call.arguments}}}});
  }
  return json;
}

Json tool_json(const Tool& tool) {
  Json function = {{"name", tool.name}};
  if (!tool.description.empty()) function["description"] = tool.description;
  if (!tool.parameters.empty()) function["parameters"] = parse_json(tool.parameters, "a tool's parameters");
  return {{"type", "function"}, {"function", std::move(function)}};
}

}  // namespace

Example parse_example(std::string_view json, const std::string& where) {
  Json parsed;
  try {
    parsed = parse_json(json, where);
  } catch (const Error& error) {
    // The parser counts lines within the example, which would contradict `where`.
    constexpr std::string_view kFirstLine = "at line 1, ";
    std::string message = error.what();
    const size_t at = message.find(kFirstLine, where.size());
    fail_usage("{}", at == std::string::npos ? message : message.replace(at, kFirstLine.size(), "at "));
  }
  try {
    return read_example({.value = &parsed});
  } catch (const Error& error) {
    fail_usage("{}: {}", where, error.what());
  }
}

std::string example_json(const Example& example) {
  Json json = Json::object();
  for (const Message& message : example.messages) json["messages"].push_back(message_json(message));
  for (const Tool& tool : example.tools) json["tools"].push_back(tool_json(tool));
  if (!example.prompt.empty() || !example.completion.empty()) {
    json["prompt"] = example.prompt;
    json["completion"] = example.completion;
  }
  if (!example.text.empty() || json.empty()) json["text"] = example.text;
  return json.dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

}  // namespace isotone
