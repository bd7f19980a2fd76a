// The only place that knows which backends exist.
#pragma once

#include <memory>
#include <string>

#include "backend/cuda/cuda.h"
#include "config/settings.h"
#include "engine/warn.h"
#include "program/executor.h"

namespace isotone {

// The device that the settings name, or else the fastest present. Throws if it is absent.
std::string choose_device(const Settings& settings);

// The same, but an operation that names a kernel set of the processor chooses that, as kernelPath does.
std::string choose_device(const Settings& settings, const Program& program);

bool is_gpu(const std::string& device);

GpuOptions gpu_options_of(const Settings& settings);

// Both fill in options.kernel_set from kernelPath and its policy.
std::unique_ptr<Executor> make_executor(Program program, ExecutorOptions options, const Settings& settings,
                                        const Warn& warn);
std::unique_ptr<GpuExecutor> make_gpu_executor(Program program, ExecutorOptions options,
                                               const GpuOptions& gpu_options, const Settings& settings,
                                               const Warn& warn);

}  // namespace isotone
