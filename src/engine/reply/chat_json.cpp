#include "engine/reply/chat_json.h"

#include <nlohmann/json.hpp>

namespace isotone {
namespace {

std::string read_content(const JsonMember& content) {
  if (!content.is_list()) return content.text();
  std::string text;
  for (const JsonMember& part : content.items()) text += part["text"].text();
  return text;
}

ToolCall read_call(const JsonMember& call) {
  const JsonMember arguments = call["function"]["arguments"];
  return {.id = call["id"].text_or_empty(),
          .name = call["function"]["name"].text(),
          .arguments = arguments.is_object() ? arguments.dump() : arguments.text()};
}

}  // namespace

Message read_message(const JsonMember& given) {
  Message message{.role = given["role"].text(),
                  .reasoning = given["reasoning_content"].text_or_empty(),
                  .tool_call_id = given["tool_call_id"].text_or_empty()};
  if (message.role == "developer") message.role = "system";
  for (const JsonMember& call : given["tool_calls"].items()) message.tool_calls.push_back(read_call(call));
  if (given["content"] || message.tool_calls.empty()) message.content = read_content(given["content"]);
  return message;
}

Tool read_tool(const JsonMember& tool) {
  const JsonMember function = tool["function"];
  return {.name = function["name"].text(),
          .description = function["description"].text_or_empty(),
          .parameters = function["parameters"].dump(),
          .strict = function["strict"] && function["strict"].boolean()};
}

Json call_json(const ToolCall& call) {
  return {{"id", call.id},
          {"type", "function"},
          {"function", {{"name", call.name}, {"arguments", call.arguments}}}};
}

Json message_json(const Message& message) {
  Json json = {{"role", message.role}, {"content", message.content}};
  if (!message.reasoning.empty()) json["reasoning_content"] = message.reasoning;
  if (!message.tool_call_id.empty()) json["tool_call_id"] = message.tool_call_id;
  for (const ToolCall& call : message.tool_calls) json["tool_calls"].push_back(call_json(call));
  return json;
}

Json tool_json(const Tool& tool) {
  Json function = {{"name", tool.name}};
  if (!tool.description.empty()) function["description"] = tool.description;
  if (!tool.parameters.empty()) function["parameters"] = parse_json(tool.parameters, "a tool's parameters");
  return {{"type", "function"}, {"function", std::move(function)}};
}

}  // namespace isotone
