#include "engine/profile.h"

#include <fmt/format.h>

namespace isotone {

std::vector<Kernel> list_kernels(const Executor& executor) {
  std::vector<Kernel> kernels;
  for (const KernelInfo& kernel : executor.kernels()) {
    kernels.push_back({.operation = fmt::format("{}", fmt::join(kernel.operation_ids, "+")),
                       .kind = kernel.kind,
                       .name = kernel.name});
  }
  return kernels;
}

void add_step(Profile& profile, std::span<const KernelTiming> timings, double start_ms, bool decode) {
  for (const KernelTiming& timing : timings) {
    profile.runs.push_back({.kernel = timing.kernel,
                            .decode = decode,
                            .start_ms = start_ms + 1000 * timing.start_seconds,
                            .ms = 1000 * timing.seconds,
                            .bytes = timing.bytes,
                            .operations = timing.operations});
  }
}

}  // namespace isotone
