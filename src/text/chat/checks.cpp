#include "text/chat/checks.h"

#include <algorithm>
#include <set>
#include <string_view>

#include "base/fail.h"
#include "text/json_string.h"
#include "text/tokenizer/utf8.h"

namespace isotone {
namespace {

// For a one-line message.
std::string shown(std::string_view text) {
  constexpr size_t kLongest = 80;
  std::string valid;
  append_repaired(valid, text.substr(0, kLongest));
  return json_string(valid);
}

void check_message(const Message& message, size_t index) {
  const std::string& role = message.role;
  if (role != "system" && role != "user" && role != "assistant" && role != "tool") {
    fail_usage("messages[{}].role is {}, but must be system, user, assistant or tool", index, shown(role));
  }
  if (role != "assistant" && (!message.tool_calls.empty() || !message.reasoning.empty())) {
    fail_usage("messages[{}] has reasoning or tool calls, which only an assistant's message may", index);
  }
  if (role != "tool" && !message.tool_call_id.empty()) {
    fail_usage("messages[{}] has a tool_call_id, which only a tool's message may", index);
  }
}

// A name is written as it is, in JSON and outside it.
bool is_tool_name(std::string_view name) {
  const auto is_plain = [](char c) { return static_cast<unsigned char>(c) > ' ' && c != '"' && c != '\\'; };
  return !name.empty() && name.size() <= kLongestToolName && is_valid_utf8(name) &&
         std::all_of(name.begin(), name.end(), is_plain);
}

void check_tools(const std::vector<Tool>& tools, const ToolChoice& choice) {
  if (tools.size() > kMostTools)
    fail_usage("there are {} tools, and the limit is {}", tools.size(), kMostTools);
  std::set<std::string_view> names;
  for (const Tool& tool : tools) {
    if (!is_tool_name(tool.name)) {
      fail_usage("tools[{}].name is {}, but must be 1 to {} bytes without spaces, quotes or backslashes",
                 names.size(), shown(tool.name), kLongestToolName);
    }
    if (!names.insert(tool.name).second) fail_usage("two tools are named {}", shown(tool.name));
  }
  const bool required = choice.mode == ToolChoice::Mode::required;
  if (required && tools.empty()) fail_usage("tool_choice requires a call, but there are no tools");
  if (choice.name.empty()) return;
  if (!required) fail_usage("tool_choice names a tool, so its mode must be required");
  if (!names.contains(choice.name))
    fail_usage("tool_choice names {}, which is not a tool", shown(choice.name));
}

}  // namespace

void check_chat(std::span<const Message> messages, const GenerateOptions& options) {
  for (size_t index = 0; index < messages.size(); ++index) check_message(messages[index], index);
  check_tools(options.tools, options.tool_choice);
  if (!options.continue_last) return;
  if (messages.empty() || messages.back().role != "assistant" || !messages.back().tool_calls.empty()) {
    fail_usage("only a last message that is an assistant's, without tool calls, can be continued");
  }
  if (!options.schema.empty()) fail_usage("a reply with a schema cannot continue a message");
}

void check_no_chat_options(const GenerateOptions& options) {
  if (!options.tools.empty() || options.tool_choice.mode == ToolChoice::Mode::required || options.reasoning ||
      !options.template_variables.empty() || options.continue_last) {
    fail_usage("tools, reasoning, template variables and continuing a message need a chat, not a raw prompt");
  }
}

}  // namespace isotone
