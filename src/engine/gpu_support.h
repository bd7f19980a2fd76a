// Which programs the GPU's kernels cover.
#pragma once

#include <string>

#include "program/program.h"

namespace isotone {

// Names the first thing in the program that a GPU cannot compute. Empty if there is none.
std::string why_not_on_gpu(const Program& program);

}  // namespace isotone
