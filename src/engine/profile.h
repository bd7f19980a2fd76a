// An executor's kernels and timings, in the public API's terms.
#pragma once

#include <span>
#include <vector>

#include "isotone/generation.h"
#include "program/executor.h"

namespace isotone {

std::vector<Kernel> list_kernels(const Executor& executor);

// Appends the timings of a step that began at `start_ms`.
void add_step(Profile& profile, std::span<const KernelTiming> timings, double start_ms, bool decode);

}  // namespace isotone
