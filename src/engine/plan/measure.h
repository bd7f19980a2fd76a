// A quick measurement of this machine's processor and disk.
#pragma once

#include "engine/plan/speed.h"

namespace isotone {

// Times the CPU's own kernels on blank matrices of the program's shapes and types and, if the division leaves
// weights out, on some of them read from the file. It takes about a second.
Rates measure_cpu(const Program& program, const Division& division);

}  // namespace isotone
