#include "text/chat/format.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/fail.h"
#include "text/chat/checks.h"
#include "text/chat/conversation.h"
#include "text/chat/probe.h"
#include "text/jinja/budget.h"
#include "text/reply/pattern.h"

namespace isotone {
namespace {

// Transformers ends the message to continue with this, and some templates look for it.
constexpr std::string_view kContinuation = "CONTINUE_FINAL_MESSAGE_TAG ";

void cut(RenderedChat& prompt, size_t size) {
  prompt.text.resize(size);
  std::erase_if(prompt.literal, [&](TextRange range) { return range.begin >= size; });
  if (!prompt.literal.empty()) prompt.literal.back().end = std::min(prompt.literal.back().end, size);
}

}  // namespace

ChatFormat::ChatFormat(std::string_view text, std::string_view source,
                       std::map<std::string, std::string> special_tokens, ReplyStyles styles)
    : template_(text, source), special_tokens_(std::move(special_tokens)), styles_(std::move(styles)) {
  const jinja::Budget for_all_trials;
  traits_ = probe_template(
      text, styles_,
      [&](std::span<const Message> messages, const GenerateOptions& options, const TemplateTraits& traits,
          bool for_reply) { return render_under(traits, messages, options, for_reply).text; });
}

ChatText ChatFormat::prompt(std::span<const Message> messages, const GenerateOptions& options) const {
  check_chat(messages, options);
  try {
    if (options.continue_last) return {unfinished_prompt(messages, options), ReplyStart::in_text};
    ChatText text{render_under(traits_, messages, options, /*for_reply=*/true)};
    text.start = settle_reasoning(text.prompt, options.reasoning == false);
    return text;
  } catch (const Error& error) {
    // If the template renders other conversations, the fault lies with this one.
    if (!traits_.works) throw;
    fail_usage("{}", error.what());
  }
}

std::string ChatFormat::render(const Json& request) const {
  Json conversation = Json::object();
  Json variables = own_variables(/*for_reply=*/true);
  for (const auto& item : request.items()) {
    const bool content = item.key() == "messages" || item.key() == "tools";
    if (!item.value().is_null()) (content ? conversation : variables)[item.key()] = item.value();
  }
  return template_.render(conversation, variables).text;
}

Json ChatFormat::own_variables(bool for_reply) const {
  Json variables = {{"add_generation_prompt", for_reply}};
  for (const auto& [name, token] : special_tokens_) variables[name] = token;
  return variables;
}

RenderedChat ChatFormat::render_under(const TemplateTraits& traits, std::span<const Message> messages,
                                      const GenerateOptions& options, bool for_reply) const {
  const Json own = own_variables(for_reply);
  Json given = parse_object(options.template_variables, "template_variables");
  for (const auto& item : given.items()) {
    if (own.contains(item.key()) || item.key() == "messages" || item.key() == "tools") {
      fail_usage("template_variables may not set {}", item.key());
    }
  }
  if (options.reasoning) {
    for (const std::string& name : styles_.reasoning_switches) given[name] = *options.reasoning;
  }
  return template_.render(make_conversation(messages, offered_tools(options), traits, styles_.generic), own,
                          given);
}

RenderedChat ChatFormat::unfinished_prompt(std::span<const Message> messages,
                                           const GenerateOptions& options) const {
  std::vector<Message> marked(messages.begin(), messages.end());
  marked.back().content += kContinuation;
  RenderedChat prompt = render_under(traits_, marked, options, /*for_reply=*/false);
  const size_t at = prompt.text.rfind(trim_end(kContinuation));
  if (at == std::string::npos)
    fail_usage("the chat template drops the last message, so it cannot be continued");
  // A template that trims the mark would have trimmed the message.
  const std::string_view text = prompt.text;
  cut(prompt, text.substr(at).starts_with(kContinuation) ? at : trim_end(text.substr(0, at)).size());
  return prompt;
}

ReplyStart ChatFormat::settle_reasoning(RenderedChat& prompt, bool unwanted) const {
  const ReasoningStyle* style = traits_.reasoning;
  if (style == nullptr) return ReplyStart::after_reasoning;
  // Only the template's own text counts, and not a message that ends in a tag.
  const size_t own = prompt.literal.empty() ? 0 : prompt.literal.back().end;
  const std::string_view ending = trim_end(std::string_view(prompt.text).substr(own));
  const bool opened = ending.ends_with(style->open);
  // Where `after` is needed, the same markup also ends a user's message.
  if (style->after.empty() && ending.ends_with(style->close)) return ReplyStart::after_reasoning;
  if (!unwanted) return opened ? ReplyStart::in_reasoning : ReplyStart::before_reasoning;
  if (opened) {
    prompt.text.resize(own + ending.size());
  } else if (traits_.switches_reasoning) {
    return ReplyStart::after_reasoning;
  } else {
    prompt.text += style->open;
  }
  prompt.text += style->empty;
  return ReplyStart::after_reasoning;
}

}  // namespace isotone
