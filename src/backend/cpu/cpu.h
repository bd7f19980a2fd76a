// The CPU backend: one set of kernels for each instruction set, chosen at run time.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "program/executor.h"

namespace isotone {

// The kernel sets that this processor can run, fastest first. The last is "portable".
std::vector<std::string> usable_cpu_kernel_sets();

// Every name a CPU kernel set has on any architecture.
std::vector<std::string> known_cpu_kernel_sets();

// Copies the weights into the kernels' layout. Throws if options.kernel_set is not usable here.
std::unique_ptr<Executor> make_cpu_executor(Program program, const ExecutorOptions& options);

}  // namespace isotone
