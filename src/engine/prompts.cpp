#include "engine/prompts.h"

#include <nlohmann/json.hpp>
#include <utility>

#include "base/fail.h"

namespace isotone {

Prompts::Prompts(std::string name, LoadedText text, const Settings& settings)
    : name_(std::move(name)),
      text_(std::move(text)),
      add_bos_(settings.add_bos),
      add_eos_(settings.add_eos),
      chat_enabled_(settings.chat_template) {}

const Tokenizer& Prompts::tokenizer() const {
  if (!text_.tokenizer) fail("{}", text_.why_no_tokenizer);
  return *text_.tokenizer;
}

std::optional<int32_t> Prompts::bos() const {
  return add_bos_.value_or(text_.add_bos) ? text_.bos_id : std::nullopt;
}

std::vector<int32_t> Prompts::raw(std::string_view prompt) const {
  std::vector<int32_t> ids = tokenizer().encode(prompt);
  start_with_bos(ids);
  if (add_eos_.value_or(text_.add_eos) && text_.eos_id) ids.push_back(*text_.eos_id);
  // A model needs one token to continue from.
  if (ids.empty() && text_.bos_id && add_bos_.value_or(true)) ids.push_back(*text_.bos_id);
  return ids;
}

std::vector<int32_t> Prompts::chat(const std::vector<Message>& messages) const {
  if (!chat_enabled_.value_or(true))
    fail_usage("a chat needs its template, but chatTemplate.enabled is false");
  Json request = Json::object();
  Json& list = request["messages"] = Json::array();
  for (const Message& message : messages)
    list.push_back({{"role", message.role}, {"content", message.content}});
  const RenderedChat rendered = apply_template(request);
  std::vector<int32_t> ids = tokenizer().encode(rendered.text, rendered.literal);
  // A template writes the BOS if the model wants one, so only the user's own setting adds it.
  if (add_bos_) start_with_bos(ids);
  return ids;
}

std::string Prompts::render(std::string_view conversation_json) const {
  Json request = parse_json(conversation_json, "the conversation");
  if (request.is_array()) request = Json{{"messages", request}};
  if (!request.contains("messages") || !request["messages"].is_array()) {
    fail("the conversation must be a JSON object with a list of \"messages\"");
  }
  return apply_template(request).text;
}

RenderedChat Prompts::apply_template(const Json& request) const {
  Json conversation = Json::object();
  Json variables = {{"add_generation_prompt", true}};
  for (const auto& [name, token] : text_.special_tokens) variables[name] = token;
  for (const auto& item : request.items()) {
    const bool content = item.key() == "messages" || item.key() == "tools";
    if (!item.value().is_null()) (content ? conversation : variables)[item.key()] = item.value();
  }
  const auto& templates = text_.chat_templates;
  const bool tools = conversation.contains("tools") && templates.contains("tool_use");
  const auto chosen = templates.find(tools ? "tool_use" : "default");
  if (chosen == templates.end()) {
    fail("{}: the model has no chat template; give it a raw prompt with `run --raw`", name_);
  }
  return ChatTemplate(chosen->second, name_ + ": chat template").render(conversation, variables);
}

void Prompts::start_with_bos(std::vector<int32_t>& ids) const {
  const std::optional<int32_t> id = bos();
  if (id && (ids.empty() || ids.front() != *id)) ids.insert(ids.begin(), *id);
}

}  // namespace isotone
