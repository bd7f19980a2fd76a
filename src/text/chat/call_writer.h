// Writes tools and earlier calls for a template that does not.
#pragma once

#include <string>
#include <vector>

#include "base/json.h"
#include "text/chat_template.h"
#include "text/reply/styles.h"

namespace isotone {

// On one line, with a space after each comma and colon, as models have mostly seen it.
std::string spaced_json(const Json& value);

// Appends calls in OpenAI's shape, with parsed arguments. The style's notation is json or python.
void write_calls(const CallStyle& style, const Json& calls, std::vector<TextPart>& parts);

}  // namespace isotone
