// Refuses a chat request that makes no sense, naming the field.
#pragma once

#include <cstddef>
#include <span>

#include "isotone/generation.h"

namespace isotone {

constexpr size_t kMostTools = 1024;
constexpr size_t kLongestToolName = 256;

void check_chat(std::span<const Message> messages, const GenerateOptions& options);
// For a raw prompt, which has no use for the options of a chat.
void check_no_chat_options(const GenerateOptions& options);

}  // namespace isotone
