#include "engine/device.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <utility>

#include "backend/cpu/cpu.h"
#include "backend/reference/reference.h"
#include "base/fail.h"
#include "engine/gpu_support.h"

namespace isotone {
namespace {

// `usable` is fastest first. A set that the device lacks is faster than those, or for another
// architecture, so the first is the nearest.
std::string choose_kernel_set(const std::vector<std::string>& usable, const Settings& settings,
                              const Warn& warn, const Operation* operation = nullptr) {
  const std::string& wanted = operation != nullptr ? operation->kernel_set : settings.kernel_path;
  const std::string key = operation != nullptr ? "executionPatch.set: " + operation->id : "kernelPath";
  const auto has_wanted = [&](const std::vector<std::string>& sets) {
    return std::find(sets.begin(), sets.end(), wanted) != sets.end();
  };
  if (wanted.empty() || has_wanted(usable)) return wanted;
  if (settings.kernel_path_mode == "capability-aware" && settings.on_incompatible == "remap") {
    warn(fmt::format("this device has no kernel set {}; using {}", wanted, usable.front()));
    return usable.front();
  }
  if (!has_wanted(known_cpu_kernel_sets()) && !has_wanted(known_cuda_kernel_sets())) {
    fail_usage("{}: no kernel set is named {}; this device has {}", key, wanted, fmt::join(usable, ", "));
  }
  fail("{}: this device cannot run {}; it has {}", key, wanted, fmt::join(usable, ", "));
}

}  // namespace

std::string choose_device(const Settings& settings) {
  if (!settings.device.empty() && !is_gpu(settings.device)) return settings.device;
  // Naming a kernel set of the processor chooses it.
  const std::vector<std::string> cpu_sets = known_cpu_kernel_sets();
  if (settings.device.empty() &&
      std::find(cpu_sets.begin(), cpu_sets.end(), settings.kernel_path) != cpu_sets.end())
    return "cpu";
  const std::string obstacle = why_no_gpu();
  if (obstacle.empty()) return "cuda";
  if (is_gpu(settings.device)) fail("cannot use a GPU: {}; use --device cpu", obstacle);
  return "cpu";
}

std::string choose_device(const Settings& settings, const Program& program, const Warn& warn) {
  std::string device = choose_device(settings);
  const std::string obstacle = is_gpu(device) ? why_not_on_gpu(program) : "";
  if (obstacle.empty()) return device;
  if (is_gpu(settings.device)) fail("{}; use --device cpu", obstacle);
  warn(obstacle + "; using the CPU");
  return "cpu";
}

bool is_gpu(const std::string& device) { return device == "cuda"; }

GpuOptions gpu_options_of(const Settings& settings) {
  constexpr int kMostStepsAhead = 256;
  // A slot of the ring holds a step's staging, tokens and stop flags together.
  const int rings = std::min(
      {settings.ring_tokens.value_or(0), settings.ring_stop.value_or(0), settings.ring_staging.value_or(0)});
  const int steps = std::clamp(settings.batch_size * settings.readback_interval * rings, 1, kMostStepsAhead);
  return {.graphs = !settings.disable_command_batching,
          .keep_f32_matrices = settings.keep_f32_weights,
          .keep_f32_tables = !settings.prefer_f16_tables,
          .f16_threshold = settings.widening ? static_cast<float>(settings.widening_threshold)
                                             : std::numeric_limits<float>::infinity(),
          .ring_steps = settings.disable_multi_token_decode ? 1 : steps,
          .halts_at_stop = settings.stop_check_mode == "per-token"};
}

std::unique_ptr<GpuExecutor> make_gpu_executor(Program program, ExecutorOptions options,
                                               const GpuOptions& gpu_options, const Settings& settings,
                                               const Warn& warn) {
  options.kernel_set = choose_kernel_set(usable_cuda_kernel_sets(), settings, warn);
  return make_cuda_executor(std::move(program), options, gpu_options);
}

std::unique_ptr<Executor> make_executor(Program program, ExecutorOptions options, const Settings& settings,
                                        const Warn& warn) {
  const bool reference = choose_device(settings) == "reference";
  const std::vector<std::string> usable =
      reference ? std::vector<std::string>{"reference"} : usable_cpu_kernel_sets();
  options.kernel_set = choose_kernel_set(usable, settings, warn);
  for (Operation& operation : program.operations) {
    operation.kernel_set = choose_kernel_set(usable, settings, warn, &operation);
  }
  if (reference) return make_reference_executor(std::move(program), options);
  return make_cpu_executor(std::move(program), options);
}

}  // namespace isotone
