// --gpu-layers: the last so many layers and the head run on the GPU, and the others on the CPU.
#pragma once

#include <memory>

#include "backend/cuda/cuda.h"
#include "config/settings.h"
#include "engine/warn.h"
#include "program/split.h"

namespace isotone {

// Null if the GPU has every layer. Throws, naming numbers that work, if the model cannot be cut there.
std::shared_ptr<const SplitProgram> split_for_gpu(const Program& program, const Settings& settings);

// The options of the CPU's part, which is wholly resident, from those of the GPU's.
ExecutorOptions cpu_part_options(ExecutorOptions options);

// Throws if only some of the model's experts would be in a cache.
void check_split_placement(const SplitProgram& split, const Placement& placement);

std::unique_ptr<Executor> make_split_executor(const SplitProgram& split, const ExecutorOptions& options,
                                              const GpuOptions& gpu_options, const Settings& settings,
                                              const Warn& warn);

}  // namespace isotone
