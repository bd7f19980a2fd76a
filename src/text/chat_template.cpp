#include "text/chat_template.h"

#include <nlohmann/json.hpp>

#include "text/jinja/conversation.h"
#include "text/jinja/render.h"

namespace isotone {

Json mixed_text(std::span<const TextPart> parts) {
  Json mixed = Json::array({Json::binary({})});
  for (const TextPart& part : parts) mixed.push_back(Json::array({part.text, part.is_markup}));
  return mixed;
}

struct ChatTemplate::State {
  jinja::Body body;
  std::string source;
};

ChatTemplate::ChatTemplate(std::string_view text, std::string_view source)
    : state_(std::make_shared<const State>(State{jinja::parse(text, source), std::string(source)})) {}

RenderedChat ChatTemplate::render(const Json& conversation, const Json& variables) const {
  return render(conversation, variables, Json::object());
}

RenderedChat ChatTemplate::render(const Json& conversation, const Json& variables, const Json& given) const {
  const jinja::Budget budget;
  jinja::Dict all = jinja::template_variables(conversation, variables);
  jinja::add_given_variables(given, all);
  const jinja::Text prompt = jinja::render(state_->body, all, state_->source);
  return {std::string(prompt.bytes()), prompt.conversation_ranges()};
}

}  // namespace isotone
