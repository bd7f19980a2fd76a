// The fusion pass that every fast backend wants.
#pragma once

#include "program/program.h"

namespace isotone {

// Folds an Add into the Matmul that feeds it, and two Matmuls and their Activate into a GatedMatmul.
// The arithmetic is unchanged. A fused operation's id joins its parts' ids with '+'.
Program fuse(Program program);

// How many operations read each value; the result counts as read once more.
std::vector<int> count_readers(const Program& program);

}  // namespace isotone
