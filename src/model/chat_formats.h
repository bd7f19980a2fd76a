// The built-in chat templates, which `chatTemplate.type` names, and the styles of replies. They are in
// families/formats/chat.json and replies.json.
#pragma once

#include <string>

#include "formats/field.h"
#include "text/reply/styles.h"

namespace isotone {

// As Jinja. Throws, listing the names, if `type` is none of them.
std::string built_in_chat_template(const Field& type);

ReplyStyles read_reply_styles();

}  // namespace isotone
