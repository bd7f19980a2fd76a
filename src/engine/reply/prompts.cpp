#include "engine/reply/prompts.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/fail.h"
#include "model/chat_formats.h"

namespace isotone {

bool is_far_longer(const Tokenizer& tokenizer, std::string_view text, int64_t tokens) {
  constexpr int64_t kSliceBytes = 32 << 10;
  // Ordinary text has about half as many, so a prompt that fits is seldom tokenized twice.
  constexpr int64_t kBytesPerToken = 8;
  // A cut changes only the tokens beside it.
  constexpr int64_t kTokensPerCut = 128;
  if (std::ssize(text) <= std::max(2 * kSliceBytes, kBytesPerToken * tokens)) return false;
  for (size_t at = 0; at < text.size() && tokens >= 0; at += kSliceBytes)
    tokens -=
        std::max<int64_t>(0, std::ssize(tokenizer.encode(text.substr(at, kSliceBytes))) - kTokensPerCut);
  return tokens < 0;
}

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

std::vector<int32_t> Prompts::encode(std::string_view text, std::span<const TextRange> literal) const {
  // A text without spaces needs about fifty times its size, so a few dozen at once could take all memory.
  constexpr size_t kLongText = 1 << 20;
  std::unique_lock turn(long_text_mutex_, std::defer_lock);
  if (text.size() > kLongText) turn.lock();
  return tokenizer().encode(text, literal);
}

std::vector<int32_t> Prompts::raw(std::string_view prompt) const {
  std::vector<int32_t> ids = encode(prompt);
  start_with_bos(ids);
  if (add_eos_.value_or(text_.add_eos) && text_.eos_id) ids.push_back(*text_.eos_id);
  // A model needs one token to continue from.
  if (ids.empty() && text_.bos_id && add_bos_.value_or(true)) ids.push_back(*text_.bos_id);
  return ids;
}

ChatPrompt Prompts::chat(const std::vector<Message>& messages, const GenerateOptions& options,
                         const std::function<void(std::string_view)>& check) const {
  if (!chat_enabled_.value_or(true))
    fail_usage("a chat needs its template, but chatTemplate.enabled is false");
  const ChatFormat& chosen = format(!offered_tools(options).empty());
  const TemplateTraits& traits = chosen.traits();
  const ChatText text = chosen.prompt(messages, options);
  if (check) check(text.prompt.text);
  ChatPrompt prompt{.ids = encode(text.prompt.text, text.prompt.literal),
                    .syntax = {.reasoning = traits.reasoning,
                               .calls = traits.calls,
                               .start = text.start,
                               .text_is_json = !options.schema.empty()}};
  // A template writes the BOS if the model wants one, so only the user's own setting adds it.
  if (add_bos_) start_with_bos(prompt.ids);
  prompt.message_ends = message_ends(prompt.ids, traits);
  return prompt;
}

std::string Prompts::render(std::string_view conversation_json) const {
  Json request = parse_json(conversation_json, "the conversation");
  if (request.is_array()) request = Json{{"messages", request}};
  if (!request.contains("messages") || !request["messages"].is_array()) {
    fail("the conversation must be a JSON object with a list of \"messages\"");
  }
  return format(request.contains("tools") && !request["tools"].is_null()).render(request);
}

const ChatFormat& Prompts::format(bool has_tools) const {
  const auto& templates = text_.chat_templates;
  const auto chosen = templates.find(has_tools && templates.contains("tool_use") ? "tool_use" : "default");
  if (chosen == templates.end()) {
    fail("{}: the model has no chat template; give it a raw prompt with `run --raw`", name_);
  }
  const auto& [name, source] = *chosen;
  const std::lock_guard lock(formats_mutex_);
  if (!formats_.contains(name)) {
    formats_.try_emplace(name, source, name_ + ": chat template", text_.special_tokens, read_reply_styles());
  }
  return formats_.at(name);
}

// No message can hold a special token, so those that end messages are all that need be found.
std::vector<int> Prompts::message_ends(std::span<const int32_t> ids, const TemplateTraits& traits) const {
  const auto is_special = [&](int32_t id) { return tokenizer().is_special(id); };
  std::vector<int32_t> closers = text_.stop_ids;
  for (const std::string& closing : traits.closings) {
    const std::vector<int32_t> markup = tokenizer().encode(closing);
    const auto last = std::find_if(markup.rbegin(), markup.rend(), is_special);
    if (last != markup.rend()) closers.push_back(*last);
  }
  std::vector<int> ends;
  for (size_t at = 1; at < ids.size(); ++at) {
    if (is_special(ids[at]) && std::find(closers.begin(), closers.end(), ids[at]) != closers.end()) {
      ends.push_back(static_cast<int>(at + 1));
    }
  }
  return ends;
}

void Prompts::start_with_bos(std::vector<int32_t>& ids) const {
  const std::optional<int32_t> id = bos();
  if (id && (ids.empty() || ids.front() != *id)) ids.insert(ids.begin(), *id);
}

}  // namespace isotone
