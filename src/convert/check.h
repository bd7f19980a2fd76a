// Whether a file that was written describes the model that it was written from.
#pragma once

#include "engine/warn.h"
#include "program/program.h"

namespace isotone::convert {

// Compares all but the weights. Another window, or the other form of GELU, draws a warning; any other
// difference throws, naming the operation.
void check_same_program(const Program& original, const Program& written, const Warn& warn);

}  // namespace isotone::convert
