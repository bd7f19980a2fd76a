// Reads a request of Anthropic's Messages API.
#pragma once

#include "server/generation.h"

namespace isotone::server {

struct MessagesRequest {
  Generation generation;
  bool shows_thinking = false;
};

MessagesRequest read_messages_request(const Field& body, const Model& model);

}  // namespace isotone::server
