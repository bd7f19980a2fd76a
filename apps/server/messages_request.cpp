#include "server/messages_request.h"

#include <climits>
#include <utility>

#include "server/conversation.h"
#include "server/request_limits.h"
#include "server/sampling_fields.h"

namespace isotone::server {
namespace {

std::string read_system(const Field& system) {
  if (!system.is_list()) return read_content(system);
  std::string text;
  for (const Field& block : system.items()) {
    block["type"].one_of({"text"});
    // Claude Code sends this header as the first block. It changes each time, so no prefix would be cached.
    if (!block["text"].text().starts_with("x-anthropic-billing-header:"))
      append_part(text, block["text"].text());
  }
  return text;
}

Message read_result(const Field& block) {
  const bool failed = block["is_error"].flag().value_or(false);
  return {.role = "tool",
          .content = (failed ? "Error: " : "") + read_content(block["content"]),
          .tool_call_id = block["tool_use_id"].text()};
}

void read_assistant_block(const Field& block, Message& message) {
  const std::string& type = block["type"].one_of({"text", "thinking", "redacted_thinking", "tool_use"});
  if (type == "text") append_part(message.content, block["text"].text());
  if (type == "thinking") append_part(message.reasoning, block["thinking"].text());
  if (type == "tool_use") {
    message.tool_calls.push_back({.id = block["id"].text(),
                                  .name = block["name"].text(),
                                  .arguments = read_arguments(block["input"])});
  }
}

// Each result of a tool becomes a message of its own, before any text of the same turn.
void read_turn(const Field& turn, std::vector<Message>& messages) {
  Message message{.role = turn["role"].one_of({"user", "assistant", "system"})};
  const size_t before = messages.size();
  if (const Field content = turn["content"].required(); !content.is_list()) {
    message.content = read_content(content);
  } else {
    for (const Field& block : content.items(kMaxTools)) {
      if (message.role == "assistant") {
        read_assistant_block(block, message);
      } else if (block["type"].one_of({"text", "tool_result"}) == "text") {
        append_part(message.content, block["text"].text());
      } else {
        messages.push_back(read_result(block));
      }
    }
  }
  if (messages.size() == before || !message.content.empty()) messages.push_back(std::move(message));
}

void read_tools(const Field& body, GenerateOptions& options) {
  for (const Field& field : body["tools"].items(kMaxTools)) {
    if (field["type"]) field["type"].one_of({"custom"});
    Tool tool = read_tool(field, "input_schema");
    for (const Field& example : field["input_examples"].items()) {
      append_part(tool.description, "Example input: " + example.object_json());
    }
    options.tools.push_back(std::move(tool));
  }
  const Field choice = body["tool_choice"];
  if (!choice) return;
  const std::string& type = choice["type"].one_of({"auto", "any", "tool", "none"});
  using Mode = ToolChoice::Mode;
  options.tool_choice = {.mode = type == "auto"   ? Mode::automatic
                                 : type == "none" ? Mode::none
                                                  : Mode::required,
                         .name = type == "tool" ? choice["name"].text() : "",
                         .parallel = !choice["disable_parallel_tool_use"].flag().value_or(false)};
}

// Open models take a level of effort, where Anthropic's take a budget to aim for.
std::string_view choose_effort(const Field& body) {
  constexpr int kMediumBudget = 4096;
  constexpr int kHighBudget = 16384;
  const std::string_view effort = read_effort(body["output_config"]["effort"]);
  const std::optional<int> budget = body["thinking"]["budget_tokens"].capped(0, INT_MAX);
  if (!effort.empty() || !budget) return effort;
  return *budget < kMediumBudget ? "low" : *budget < kHighBudget ? "medium" : "high";
}

}  // namespace

MessagesRequest read_messages_request(const Field& body, const Model& model) {
  body.either({"mcp_servers", "container"}).refuse("only tools that the client runs are");
  for (const Field& edit : body["context_management"]["edits"].items()) {
    const bool keeps_all = edit["keep"].is_text() && edit["keep"].text() == "all";
    if (!keeps_all) edit.reject("is not supported; the server never edits a conversation");
  }

  MessagesRequest request{.generation = read_sampling(body, model.info())};
  std::vector<Message>& messages = request.generation.messages;
  if (std::string system = read_system(body["system"]); !system.empty()) {
    messages.push_back({.role = "system", .content = std::move(system)});
  }
  const std::vector<Field> turns = body["messages"].required().items(kMaxMessages);
  if (turns.empty()) body["messages"].reject("must have at least one message");
  for (const Field& turn : turns) read_turn(turn, messages);

  GenerateOptions& options = request.generation.options;
  options.continue_last = messages.back().role == "assistant" && messages.back().tool_calls.empty();
  read_tools(body, options);
  const Field format = body["output_format"];
  options.schema = read_schema(format ? format : body["output_config"]["format"]);

  const Field thinking = body["thinking"];
  options.reasoning = thinking && thinking["type"].one_of({"enabled", "adaptive", "disabled"}) != "disabled";
  read_reasoning(body, *options.reasoning ? choose_effort(body) : "", options);
  request.shows_thinking = *options.reasoning && thinking["display"].text_or("") != "omitted";
  fit_to_template(model, request.generation);
  return request;
}

}  // namespace isotone::server
