// The parts of a conversation: messages, and the tools that a reply may call.
#pragma once

#include <string>
#include <vector>

#pragma GCC visibility push(default)
namespace isotone {

struct Tool {
  std::string name;
  std::string description;
  std::string parameters;  // a JSON Schema for the arguments; empty for none
  // Calls are held to `parameters`. If it has a keyword that cannot be enforced, a strict tool is
  // refused; any other draws a warning, and only its outline is enforced: types, members and enums.
  bool strict = false;
};

struct ToolCall {
  std::string id;
  std::string name;
  std::string arguments;  // a JSON object, unless the reply was cut off inside it
};

struct ToolChoice {
  enum class Mode { automatic, none, required };
  Mode mode = Mode::automatic;
  std::string name;      // with `required`, the one tool to call; empty for any
  bool parallel = true;  // false allows at most one call
};

struct Message {
  std::string role;  // "system", "user", "assistant" or "tool"
  std::string content;
  std::string reasoning;             // of an assistant
  std::vector<ToolCall> tool_calls;  // of an assistant
  std::string tool_call_id;          // of a tool: the call that it answers
};

}  // namespace isotone
#pragma GCC visibility pop
