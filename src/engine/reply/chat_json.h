// Messages and tools as JSON, in the form of OpenAI's chat completions.
#pragma once

#include "base/json_member.h"
#include "isotone/chat.h"

namespace isotone {

// Other keys are ignored.
Message read_message(const JsonMember& given);
Tool read_tool(const JsonMember& tool);

Json call_json(const ToolCall& call);
Json message_json(const Message& message);
Json tool_json(const Tool& tool);

}  // namespace isotone
