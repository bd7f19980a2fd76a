#include "text/chat_template.h"

#include "text/jinja/conversation.h"
#include "text/jinja/render.h"

namespace isotone {

struct ChatTemplate::State {
  jinja::Body body;
  std::string source;
};

ChatTemplate::ChatTemplate(std::string_view text, std::string_view source)
    : state_(std::make_shared<const State>(State{jinja::parse(text, source), std::string(source)})) {}

RenderedChat ChatTemplate::render(const Json& conversation, const Json& variables) const {
  const jinja::Budget budget;
  const jinja::Text prompt =
      jinja::render(state_->body, jinja::template_variables(conversation, variables), state_->source);
  return {std::string(prompt.bytes()), prompt.conversation_ranges()};
}

}  // namespace isotone
