// The built-in chat templates, which `chatTemplate.type` names. They are in families/formats/chat.json.
#pragma once

#include <string>

#include "formats/field.h"

namespace isotone {

// As Jinja. Throws, listing the names, if `type` is none of them.
std::string built_in_chat_template(const Field& type);

}  // namespace isotone
