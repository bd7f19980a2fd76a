// Learns a template's traits by rendering small conversations with it.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "isotone/generation.h"
#include "text/chat/traits.h"

namespace isotone {

// Renders messages under the traits, with the options' tools and reasoning, and perhaps the start of a reply.
using TrialRender =
    std::function<std::string(std::span<const Message> messages, const GenerateOptions& options,
                              const TemplateTraits& traits, bool for_reply)>;

// `source` is the template's text. The result always has a style of calls.
TemplateTraits probe_template(std::string_view source, const ReplyStyles& styles, const TrialRender& render);

}  // namespace isotone
