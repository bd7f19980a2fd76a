// A model's chat template, rendered as Transformers renders it.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "text/tokenizer.h"

namespace isotone {

struct RenderedChat {
  std::string text;
  // The sorted parts of `text` that came from messages and tools rather than from the template.
  // Given to Tokenizer::encode, they keep a user's text from becoming a special token.
  std::vector<TextRange> literal;
};

// A string of a conversation that holds markup as well as a user's text. No parsed JSON can be one.
struct TextPart {
  std::string text;
  bool is_markup = false;
};
Json mixed_text(std::span<const TextPart> parts);

// Immutable, cheap to copy, and safe from many threads.
class ChatTemplate {
 public:
  // Throws, naming `source` and the line, when `text` does not parse.
  ChatTemplate(std::string_view text, std::string_view source);

  // `conversation` is {messages, tools}, of which tools is optional. `variables` is an object of
  // further template variables: add_generation_prompt, bos_token, enable_thinking and the like.
  RenderedChat render(const Json& conversation, const Json& variables) const;
  // `given` has more variables, whose strings stay text as those of the conversation do.
  RenderedChat render(const Json& conversation, const Json& variables, const Json& given) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace isotone
