#include "engine/device.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "backend/cpu/cpu.h"
#include "backend/reference/reference.h"
#include "base/fail.h"

namespace isotone {
namespace {

// `usable` is fastest first. A set that the device lacks is faster than those, or for another
// architecture, so the first is the nearest.
std::string choose_kernel_set(const std::vector<std::string>& usable, const Settings& settings,
                              const Warn& warn) {
  const std::string& wanted = settings.kernel_path;
  const auto has_wanted = [&](const std::vector<std::string>& sets) {
    return std::find(sets.begin(), sets.end(), wanted) != sets.end();
  };
  if (wanted.empty() || has_wanted(usable)) return wanted;
  if (settings.kernel_path_mode == "capability-aware" && settings.on_incompatible == "remap") {
    warn(fmt::format("this device has no kernel set {}; using {}", wanted, usable.front()));
    return usable.front();
  }
  if (!has_wanted(known_cpu_kernel_sets())) {
    fail_usage("kernelPath: no kernel set is named {}; this device has {}", wanted, fmt::join(usable, ", "));
  }
  fail("kernelPath: this device cannot run {}; it has {}", wanted, fmt::join(usable, ", "));
}

}  // namespace

std::string choose_device(const Settings& settings) {
  if (settings.device == "cuda") fail("this build has no CUDA backend; use --device cpu");
  return settings.device.empty() ? "cpu" : settings.device;
}

bool is_gpu(const std::string& device) { return device == "cuda"; }

std::unique_ptr<Executor> make_executor(Program program, ExecutorOptions options, const Settings& settings,
                                        const Warn& warn) {
  if (choose_device(settings) == "reference") {
    options.kernel_set = choose_kernel_set({"reference"}, settings, warn);
    return make_reference_executor(std::move(program), options);
  }
  options.kernel_set = choose_kernel_set(usable_cpu_kernel_sets(), settings, warn);
  return make_cpu_executor(std::move(program), options);
}

}  // namespace isotone
