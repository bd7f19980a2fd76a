#include "text/chat/conversation.h"

#include <map>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/fail.h"
#include "text/chat/call_ids.h"
#include "text/chat/call_writer.h"
#include "text/reply/pattern.h"

namespace isotone {
namespace {

Json describe_tools(std::span<const Tool> tools, bool bare) {
  Json list = Json::array();
  for (const Tool& tool : tools) {
    Json function = {{"name", tool.name}};
    if (!tool.description.empty() || !bare) function["description"] = tool.description;
    if (!tool.parameters.empty()) {
      function["parameters"] =
          parse_object(tool.parameters, fmt::format("tools[{}].parameters", list.size()));
    } else if (!bare) {
      function["parameters"] = {{"type", "object"}, {"properties", Json::object()}};
    }
    list.push_back({{"type", "function"}, {"function", std::move(function)}});
  }
  return list;
}

class Converter {
 public:
  Converter(std::span<const Message> messages, const TemplateTraits& traits, const GenericTools& generic)
      : messages_(messages), traits_(traits), generic_(generic) {}

  Json run() {
    for (size_t index = 0; index < messages_.size(); ++index) {
      const Message& message = messages_[index];
      if (message.tool_calls.size() > 1 && traits_.calls != nullptr && traits_.calls->single) {
        index = add_calls_in_turns(index) - 1;
      } else if (message.role == "assistant") {
        add_assistant(message, calls_of(index));
      } else if (message.role == "tool") {
        add_result(message);
      } else {
        add_text(message.role, message.content);
      }
    }
    return std::move(list_);
  }

 private:
  std::string id_of(const std::string& id) const {
    return traits_.calls != nullptr ? fitted_call_id(*traits_.calls, id) : id;
  }

  Json calls_of(size_t index) const {
    Json calls = Json::array();
    for (const ToolCall& call : messages_[index].tool_calls) {
      const std::string path = fmt::format("messages[{}].tool_calls[{}].arguments", index, calls.size());
      calls.push_back(
          {{"id", id_of(call.id)},
           {"type", "function"},
           {"function", {{"name", call.name}, {"arguments", parse_object(call.arguments, path)}}}});
    }
    return calls;
  }

  // Results that became a user's message join their neighbours, since many templates want roles to alternate.
  void add_text(const std::string& role, const std::string& text) {
    if (role == "user" && std::exchange(after_result_, false)) {
      list_.back()["content"].get_ref<std::string&>().append(1, '\n').append(text);
    } else {
      list_.push_back({{"role", role}, {"content", text}});
      after_result_ = false;
    }
  }

  void add_result(const Message& message) {
    if (traits_.writes_results) {
      add_text(message.role, message.content);
      list_.back()["tool_call_id"] = id_of(message.tool_call_id);
    } else {
      add_text("user", generic_.before_result + message.content + generic_.after_result);
      after_result_ = true;
    }
  }

  void add_assistant(const Message& message, Json calls) {
    add_text(message.role, message.content);
    Json& added = list_.back();
    if (!message.reasoning.empty()) added["reasoning_content"] = message.reasoning;
    if (calls.empty()) return;
    if (!traits_.mixes_text_and_reasoning && !message.reasoning.empty() && !message.content.empty()) {
      added["reasoning_content"] = message.reasoning + "\n\n" + message.content;
      added["content"] = "";
    }
    if (traits_.writes_calls) {
      added["tool_calls"] = std::move(calls);
      return;
    }
    std::vector<TextPart> parts;
    if (!message.content.empty()) parts.push_back({message.content + '\n'});
    write_calls(*traits_.calls, calls, parts);
    added["content"] = mixed_text(parts);
  }

  // Each call gets a message of its own, followed by its result. Returns the index after the results.
  size_t add_calls_in_turns(size_t index) {
    std::multimap<std::string_view, const Message*> results;
    size_t end = index + 1;
    for (; end < messages_.size() && messages_[end].role == "tool"; ++end) {
      results.emplace(messages_[end].tool_call_id, &messages_[end]);
    }
    const Message silent{.role = "assistant"};
    const Json calls = calls_of(index);
    for (size_t call = 0; call < calls.size(); ++call) {
      add_assistant(call == 0 ? messages_[index] : silent, Json::array({calls[call]}));
      const std::string& id = messages_[index].tool_calls[call].id;
      if (const auto result = results.lower_bound(id); result != results.end() && result->first == id) {
        add_result(*result->second);
        results.erase(result);
      }
    }
    for (const auto& [id, result] : results) add_result(*result);
    return end;
  }

  std::span<const Message> messages_;
  const TemplateTraits& traits_;
  const GenericTools& generic_;
  Json list_ = Json::array();
  bool after_result_ = false;
};

// The first message, which is added if it has another role.
Json& opening_message(Json& messages, const char* role) {
  if (messages[0]["role"] != role) messages.insert(messages.begin(), Json{{"role", role}, {"content", ""}});
  return messages[0];
}

void add_generic_prompt(Json& messages, const Json& tools, bool has_system, const GenericTools& generic) {
  std::string prompt = generic.before_tools;
  for (const Json& tool : tools) prompt += spaced_json(tool["function"]) + '\n';
  prompt += generic.after_tools;
  // A template without system messages may drop one, or refuse it.
  if (!has_system && messages[0]["role"] == "system" && messages.size() > 1) {
    prompt = messages[0]["content"].get<std::string>() + "\n\n" + prompt;
    messages.erase(0);
  }
  auto& content =
      opening_message(messages, has_system ? "system" : "user")["content"].get_ref<std::string&>();
  if (content.empty()) {
    content = prompt;
  } else {
    content = has_system ? content + "\n\n" + prompt : prompt + "\n\n" + content;
  }
}

}  // namespace

Json make_conversation(std::span<const Message> messages, std::span<const Tool> tools,
                       const TemplateTraits& traits, const GenericTools& generic) {
  Json conversation = {{"messages", Converter(messages, traits, generic).run()}};
  if (tools.empty() || messages.empty()) return conversation;
  Json described = describe_tools(tools, traits.takes_bare_tools);
  if (!traits.describes_tools) {
    add_generic_prompt(conversation["messages"], described, traits.has_system, generic);
  } else if (traits.calls != nullptr && !traits.calls->system_field.empty()) {
    for (Json& tool : described) tool = Json(tool["function"]);
    opening_message(conversation["messages"], "system")[traits.calls->system_field] = spaced_json(described);
  } else {
    conversation["tools"] = std::move(described);
  }
  return conversation;
}

Json parse_object(std::string_view text, std::string_view source) {
  if (trim_start(text).empty()) return Json::object();
  Json value;
  try {
    value = parse_json(text, source);
  } catch (const Error& error) {
    fail_usage("{}", error.what());
  }
  if (!value.is_object()) fail_usage("{} must be a JSON object", source);
  return value;
}

}  // namespace isotone
