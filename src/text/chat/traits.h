// What a chat template can express, and how its model writes replies.
#pragma once

#include <string>
#include <vector>

#include "text/reply/styles.h"

namespace isotone {

// The defaults give a conversation to the template as it is. The pointers are into a ReplyStyles.
struct TemplateTraits {
  const CallStyle* calls = nullptr;
  const ReasoningStyle* reasoning = nullptr;
  bool describes_tools = true;  // otherwise they get the generic prompt
  bool writes_calls = true;     // otherwise earlier calls are written into the content
  bool writes_results = true;   // otherwise they become a user's message
  bool has_system = true;
  bool takes_bare_tools = true;          // those without a description or parameters
  bool mixes_text_and_reasoning = true;  // in one message with a call
  bool switches_reasoning = false;
  bool works = true;  // on the simplest conversation
  // For each role, the markup that follows a conversation's last message.
  std::vector<std::string> closings;
};

}  // namespace isotone
