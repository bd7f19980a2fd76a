// A model's chat template together with its styles: from a request to the text of its prompt.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "isotone/generation.h"
#include "text/chat/traits.h"
#include "text/chat_template.h"
#include "text/reply/syntax.h"

namespace isotone {

struct ChatText {
  RenderedChat prompt;
  ReplyStart start = ReplyStart::before_reasoning;
};

// None if the reply may call none: a model that sees tools tries to call them, and writes nonsense when
// stopped.
inline std::span<const Tool> offered_tools(const GenerateOptions& options) {
  return options.tool_choice.mode == ToolChoice::Mode::none ? std::span<const Tool>() : options.tools;
}

// Immutable, and safe from many threads.
class ChatFormat {
 public:
  // Parses and probes the template; errors name `source`. `special_tokens` are its variables, such as
  // bos_token.
  ChatFormat(std::string_view text, std::string_view source,
             std::map<std::string, std::string> special_tokens, ReplyStyles styles);
  ChatFormat(const ChatFormat&) = delete;
  ChatFormat& operator=(const ChatFormat&) = delete;

  const TemplateTraits& traits() const { return traits_; }

  // A request that the template cannot render is a usage error.
  ChatText prompt(std::span<const Message> messages, const GenerateOptions& options) const;
  // Exactly what Transformers renders for {messages, tools}, whose other keys are variables.
  std::string render(const Json& request) const;

 private:
  Json own_variables(bool for_reply) const;
  RenderedChat render_under(const TemplateTraits& traits, std::span<const Message> messages,
                            const GenerateOptions& options, bool for_reply) const;
  RenderedChat unfinished_prompt(std::span<const Message> messages, const GenerateOptions& options) const;
  ReplyStart settle_reasoning(RenderedChat& prompt, bool unwanted) const;

  ChatTemplate template_;
  std::map<std::string, std::string> special_tokens_;
  ReplyStyles styles_;
  TemplateTraits traits_;
};

}  // namespace isotone
