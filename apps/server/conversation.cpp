#include "server/conversation.h"

#include <algorithm>
#include <utility>

#include "server/request_limits.h"
#include "server/sampling_fields.h"

namespace isotone::server {
namespace {

// Chat completions nest what the Responses API leaves flat.
Field function_of(const Field& tool) {
  if (tool["type"]) tool["type"].one_of({"function"});
  return tool["function"] ? tool["function"] : tool;
}

Message read_message(const Field& field) {
  Message message{.role = read_role(field["role"]), .content = read_content(field["content"])};
  field["audio"].refuse("only text is");
  field["function_call"].refuse("use tool_calls");
  if (message.role == "tool") message.tool_call_id = field["tool_call_id"].text_or("");
  if (message.role != "assistant") return message;
  append_part(message.content, field["refusal"].text_or(""));
  message.reasoning = field.either({"reasoning_content", "reasoning"}).text_or("");
  for (const Field& call : field["tool_calls"].items(kMaxTools)) {
    const Field function = function_of(call);
    message.tool_calls.push_back({.id = call["id"].text_or(""),
                                  .name = function["name"].text(),
                                  .arguments = read_arguments(function["arguments"])});
  }
  return message;
}

std::vector<Message> in_strict_turns(const std::vector<Message>& messages) {
  std::vector<Message> turns;
  for (Message message : messages) {
    if (message.role == "system" && !turns.empty() && turns.back().role != "system") message.role = "user";
    const bool joins = message.role == "system" || message.role == "user";
    if (joins && !turns.empty() && turns.back().role == message.role) {
      turns.back().content += "\n\n" + message.content;
    } else {
      turns.push_back(std::move(message));
    }
  }
  return turns;
}

}  // namespace

std::string read_content(const Field& content) {
  if (content.is_text()) return content.text();
  if (content && !content.is_list()) content.reject("must be a string, or a list of parts");
  std::string text;
  for (const Field& part : content.items()) {
    if (part.is_text()) {
      append_part(text, part.text());
      continue;
    }
    const std::string& type = part["type"].text();
    const bool is_text = type == "text" || type.ends_with("_text");
    if (!is_text && type != "refusal") part["type"].one_of({"text"});
    append_part(text, part[is_text ? "text" : "refusal"].text());
  }
  return text;
}

void append_part(std::string& text, std::string_view part) {
  if (!text.empty() && !part.empty()) text += '\n';
  text += part;
}

std::string read_role(const Field& role) {
  const std::string& name = role.one_of({"system", "developer", "user", "assistant", "tool"});
  return name == "developer" ? "system" : name;
}

Tool read_tool(const Field& function, std::string_view schema) {
  return {.name = function["name"].text(),
          .description = function["description"].text_or(""),
          .parameters = function[schema] ? function[schema].object_json() : "",
          .strict = function["strict"].flag().value_or(false)};
}

std::string read_arguments(const Field& arguments) {
  if (arguments.is_object()) return arguments.object_json();
  return arguments.text_or("").empty() ? "{}" : arguments.text();
}

void read_tool_choice(const Field& body, GenerateOptions& options) {
  ToolChoice& choice = options.tool_choice;
  choice.parallel = body["parallel_tool_calls"].flag().value_or(true);
  Field mode = body["tool_choice"];
  if (mode.is_object() && mode["type"].text_or("") == "allowed_tools") {
    const Field allowed = mode["allowed_tools"] ? mode["allowed_tools"] : mode;
    std::vector<std::string> names;
    for (const Field& tool : allowed["tools"].items(kMaxTools))
      names.push_back(function_of(tool)["name"].text());
    std::erase_if(options.tools,
                  [&](Tool& tool) { return std::count(names.begin(), names.end(), tool.name) == 0; });
    mode = allowed["mode"];
  }
  if (mode.is_object()) {
    choice.mode = ToolChoice::Mode::required;
    choice.name = function_of(mode)["name"].text();
  } else if (mode && mode.one_of({"auto", "none", "required"}) != "auto") {
    choice.mode = mode.text() == "none" ? ToolChoice::Mode::none : ToolChoice::Mode::required;
  }
}

void read_chat(const Field& body, const Model& model, Generation& generation) {
  GenerateOptions& options = generation.options;
  for (const Field& message : body["messages"].required().items(kMaxMessages)) {
    generation.messages.push_back(read_message(message));
  }
  if (generation.messages.empty()) body["messages"].reject("must have at least one message");
  body.either({"functions", "function_call"}).refuse("use tools and tool_choice");
  for (const Field& tool : body["tools"].items(kMaxTools)) {
    options.tools.push_back(read_tool(function_of(tool), "parameters"));
  }
  read_tool_choice(body, options);
  read_reasoning(body, read_effort(body["reasoning_effort"]), options);
  options.continue_last = body["continue_final_message"].flag().value_or(false);
  if (const Field opening = body["add_generation_prompt"];
      opening.flag() == false && !options.continue_last) {
    opening.reject("can be false only with continue_final_message");
  }
  fit_to_template(model, generation);
}

void fit_to_template(const Model& model, Generation& generation) {
  std::vector<Message> turns = in_strict_turns(generation.messages);
  const auto same_role = [](const Message& one, const Message& other) { return one.role == other.role; };
  if (std::ranges::equal(turns, generation.messages, same_role)) return;
  // Only the order of the roles is in question, and the texts may be long.
  std::vector<Message> outline = generation.messages;
  for (Message& message : outline) message.content = message.content.empty() ? "" : "text";
  try {
    model.tokenize_chat(outline, generation.options);
  } catch (const Error&) {
    generation.messages = std::move(turns);
  }
}

}  // namespace isotone::server
