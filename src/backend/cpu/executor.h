// Compiles a program into stages over one kernel set, and runs steps through them.
#pragma once

#include <memory>
#include <string>

#include "backend/cpu/kernel_set.h"
#include "program/executor.h"

namespace isotone::cpu {

// Throws unless this processor can run the set.
const KernelSet& find_kernel_set(const std::string& name);

std::unique_ptr<Executor> make_executor(Program program, const ExecutorOptions& options,
                                        const KernelSet& kernels);

}  // namespace isotone::cpu
