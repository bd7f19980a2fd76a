// The fields that every route for text takes, under any of the names that clients use.
#pragma once

#include <string_view>

#include "server/generation.h"

namespace isotone::server {

// Sampling, stops, the limit on new tokens, and `stream`.
Generation read_sampling(const Field& body, const ModelInfo& model);

// `format` is OpenAI's response_format or text.format, or Anthropic's output format. Empty for free text.
std::string read_schema(const Field& format);

// How much to reason, "none" included, and any chat_template_kwargs of the body.
void read_reasoning(const Field& body, std::string_view effort, GenerateOptions& options);
// Empty if it is absent.
std::string_view read_effort(const Field& effort);

}  // namespace isotone::server
