// From texts and conversations to the tokens of a prompt.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "config/settings.h"
#include "isotone/generation.h"
#include "model/load.h"
#include "text/chat/format.h"

namespace isotone {

struct ChatPrompt {
  std::vector<int32_t> ids;
  std::vector<int> message_ends;  // as Engine::generate takes them
  ReplySyntax syntax;             // without its tools
};

// True only if the text has more than `tokens` tokens, and always if it is long and has many times more. Its
// cost follows `tokens`, not the text.
bool is_far_longer(const Tokenizer& tokenizer, std::string_view text, int64_t tokens);

// Safe from many threads.
class Prompts {
 public:
  // `name` is the model's, for errors.
  Prompts(std::string name, LoadedText text, const Settings& settings);

  const LoadedText& text() const { return text_; }
  // Throws if the model has none.
  const Tokenizer& tokenizer() const;
  // The token that starts a raw prompt, if any.
  std::optional<int32_t> bos() const;
  bool chat_enabled() const { return chat_enabled_.value_or(!text_.chat_templates.empty()); }

  // As the tokenizer does it, but long texts take turns.
  std::vector<int32_t> encode(std::string_view text, std::span<const TextRange> literal = {}) const;
  std::vector<int32_t> raw(std::string_view prompt) const;
  // `check` sees the rendered text before it is tokenized, and may throw.
  ChatPrompt chat(const std::vector<Message>& messages, const GenerateOptions& options,
                  const std::function<void(std::string_view text)>& check = {}) const;
  std::string render(std::string_view conversation_json) const;

 private:
  const ChatFormat& format(bool has_tools) const;
  std::vector<int> message_ends(std::span<const int32_t> ids, const TemplateTraits& traits) const;
  void start_with_bos(std::vector<int32_t>& ids) const;

  std::string name_;
  LoadedText text_;
  std::optional<bool> add_bos_;
  std::optional<bool> add_eos_;
  std::optional<bool> chat_enabled_;
  // By the template's name, and made at first use: a template that does not parse spoils only chats.
  mutable std::map<std::string, ChatFormat> formats_;
  mutable std::mutex formats_mutex_;
  mutable std::mutex long_text_mutex_;
};

}  // namespace isotone
