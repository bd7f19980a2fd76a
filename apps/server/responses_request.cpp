#include "server/responses_request.h"

#include "server/conversation.h"
#include "server/request_limits.h"
#include "server/sampling_fields.h"

namespace isotone::server {
namespace {

std::string full_name(const std::string& group, const std::string& name) {
  return group.empty() || group.ends_with('_') ? group + name : group + "__" + name;
}

// An assistant's reasoning, text and calls are separate items, and one message.
Message& assistant_turn(std::vector<Message>& messages) {
  if (messages.empty() || messages.back().role != "assistant") messages.push_back({.role = "assistant"});
  return messages.back();
}

void read_item(const Field& item, std::vector<Message>& messages) {
  const std::string type =
      item["type"] ? item["type"].one_of({"message", "reasoning", "function_call", "function_call_output"})
                   : "message";
  if (type == "reasoning") {
    const std::string text = read_content(item["content"]);
    append_part(assistant_turn(messages).reasoning, text.empty() ? read_content(item["summary"]) : text);
  } else if (type == "function_call") {
    assistant_turn(messages).tool_calls.push_back(
        {.id = item["call_id"].text(),
         .name = full_name(item["namespace"].text_or(""), item["name"].text()),
         .arguments = read_arguments(item["arguments"])});
  } else if (type == "function_call_output") {
    messages.push_back(
        {.role = "tool", .content = read_content(item["output"]), .tool_call_id = item["call_id"].text()});
  } else if (const std::string role = read_role(item["role"]); role == "assistant") {
    append_part(assistant_turn(messages).content, read_content(item["content"]));
  } else if (role == "system" && messages.size() == 1 && messages[0].role == "system") {
    // Many templates would show only the first.
    messages[0].content += "\n\n" + read_content(item["content"]);
  } else {
    messages.push_back({.role = role, .content = read_content(item["content"])});
  }
}

void read_tools(const Field& body, ResponsesRequest& request) {
  std::vector<Tool>& tools = request.generation.options.tools;
  for (const Field& field : body["tools"].items(kMaxTools)) {
    if (field["type"].one_of({"function", "namespace"}) == "function") {
      tools.push_back(read_tool(field, "parameters"));
      continue;
    }
    const std::string& group = field["name"].text();
    for (const Field& member : field["tools"].items(kMaxTools - std::min(tools.size(), kMaxTools))) {
      member["type"].one_of({"function"});
      Tool tool = read_tool(member, "parameters");
      request.grouped[full_name(group, tool.name)] = {group, tool.name};
      tool.name = full_name(group, tool.name);
      tools.push_back(std::move(tool));
    }
  }
  read_tool_choice(body, request.generation.options);
}

}  // namespace

ResponsesRequest read_responses_request(const Field& body, const Model& model) {
  for (const std::string_view name :
       {"previous_response_id", "conversation", "prompt", "context_management"}) {
    body[name].refuse("nothing is stored, so send the whole conversation as input");
  }
  body["background"].refuse("nothing is stored, so use stream");
  if (body["truncation"]) body["truncation"].one_of({"disabled", "auto"});

  ResponsesRequest request{.generation = read_sampling(body, model.info())};
  std::vector<Message>& messages = request.generation.messages;
  if (const std::string instructions = body["instructions"].text_or(""); !instructions.empty()) {
    messages.push_back({.role = "system", .content = instructions});
  }
  if (const Field input = body["input"].required(); input.is_text()) {
    messages.push_back({.role = "user", .content = input.text()});
  } else {
    for (const Field& item : input.items(kMaxMessages)) read_item(item, messages);
    if (messages.empty()) input.reject("must have at least one item");
  }
  read_tools(body, request);

  GenerateOptions& options = request.generation.options;
  options.schema = read_schema(body["text"]["format"]);
  read_reasoning(body, read_effort(body["reasoning"]["effort"]), options);
  options.top = body["top_logprobs"].integer(0, kMaxTopLogprobs).value_or(0);
  options.logprobs = options.top > 0;
  for (const Field& extra : body["include"].items()) {
    if (extra.text() == "message.output_text.logprobs") options.logprobs = true;
  }
  fit_to_template(model, request.generation);
  return request;
}

}  // namespace isotone::server
