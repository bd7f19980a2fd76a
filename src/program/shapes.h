// Checks an operation's operands against each other.
#pragma once

#include "program/program.h"

namespace isotone {

// The width of the operation's output. Throws, naming `id`, when the shapes disagree.
int64_t output_width(const Program& program, std::string_view id, const Action& action);

}  // namespace isotone
