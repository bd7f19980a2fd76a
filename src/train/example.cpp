// Examples as JSON, in the forms that fine-tuning data sets use.
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "engine/reply/chat_json.h"
#include "isotone/training.h"

namespace isotone {
namespace {

Example read_example(const JsonMember& given) {
  const bool pair = given["prompt"] || given["completion"];
  const int forms = (given["messages"] ? 1 : 0) + (pair ? 1 : 0) + (given["text"] ? 1 : 0);
  if (forms != 1) {
    fail_usage(R"(an example needs {}one of "messages", "prompt" with "completion", or "text")",
               forms == 0 ? "" : "only ");
  }
  if (pair) return {.prompt = given["prompt"].text(), .completion = given["completion"].text()};
  if (given["text"]) return {.text = given["text"].text()};
  Example example;
  for (const JsonMember& message : given["messages"].items()) {
    example.messages.push_back(read_message(message));
    if (const JsonMember weight = message["weight"]; weight && *weight.value != 1)
      fail_usage("{} must be 1, because every turn of the assistant's is learned", weight.path);
  }
  if (example.messages.empty()) fail_usage("messages is empty");
  for (const JsonMember& tool : given["tools"].items()) example.tools.push_back(read_tool(tool));
  return example;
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
    return read_example({.value = &parsed, .path = "an example", .is_root = true});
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
  return dump_json(json);
}

}  // namespace isotone
