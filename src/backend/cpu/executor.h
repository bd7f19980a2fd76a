// Compiles a program into stages over one kernel set, and runs steps through them.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "backend/cpu/kernel_set.h"
#include "program/executor.h"

namespace isotone::cpu {

// Throws unless this processor can run the set.
const KernelSet& find_kernel_set(const std::string& name);

std::unique_ptr<Executor> make_executor(Program program, const ExecutorOptions& options,
                                        const KernelSet& kernels);

// The memory that an executor's stages ask for.
struct Compiled {
  // One form of a value, in the arena.
  struct Form {
    int64_t offset = 0;
    int64_t row_bytes = 0;
    Rows rows = Rows::tokens;
  };
  std::vector<Form> forms;
  int64_t shared_bytes = 0;
  int64_t worker_bytes = 0;
  int64_t block_bytes = 0;
  int64_t window_block_bytes = 0;
  int64_t slot_bytes = 0;
};

// Compiles the program without reading a weight.
Compiled compile_dry(Program program, const ExecutorOptions& options, const KernelSet& kernels);

}  // namespace isotone::cpu
