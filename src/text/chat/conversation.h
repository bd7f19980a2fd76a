// Messages and tools as the JSON that one template needs. Whatever it cannot express is put into what it can.
#pragma once

#include <span>
#include <string_view>

#include "base/json.h"
#include "isotone/chat.h"
#include "text/chat/traits.h"

namespace isotone {

// {messages, tools}, for ChatTemplate::render.
Json make_conversation(std::span<const Message> messages, std::span<const Tool> tools,
                       const TemplateTraits& traits, const GenericTools& generic);

// A JSON object from a request, or an empty one for no text. Anything else is a usage error naming `source`.
Json parse_object(std::string_view text, std::string_view source);

}  // namespace isotone
