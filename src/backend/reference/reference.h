// The reference backend: plain scalar code with sums in double. It states what each operation
// means, and is the oracle for the other backends.
#pragma once

#include <memory>

#include "program/executor.h"

namespace isotone {

std::unique_ptr<Executor> make_reference_executor(Program program, const ExecutorOptions& options);

}  // namespace isotone
