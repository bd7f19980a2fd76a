// Reads a request of OpenAI's Responses API.
#pragma once

#include <map>
#include <string>
#include <utility>

#include "server/generation.h"

namespace isotone::server {

struct ResponsesRequest {
  Generation generation;
  // The namespace and name of each function that is in one, by the one name that the model knows it by.
  std::map<std::string, std::pair<std::string, std::string>> grouped;
};

ResponsesRequest read_responses_request(const Field& body, const Model& model);

}  // namespace isotone::server
