// The ids of tool calls.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "text/reply/styles.h"

namespace isotone {

// For a reply's call with this index. It depends only on the arguments.
std::string new_call_id(const CallStyle& style, std::span<const int32_t> prompt, int index);

// An id from anywhere, in the form that the style's template demands.
std::string fitted_call_id(const CallStyle& style, const std::string& id);

}  // namespace isotone
