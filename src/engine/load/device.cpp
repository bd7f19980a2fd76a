#include "engine/load/device.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <utility>

#include "backend/cpu/cpu.h"
#include "backend/reference/reference.h"
#include "base/fail.h"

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

void choose_kernel_sets(const std::vector<std::string>& usable, const Settings& settings, const Warn& warn,
                        Program& program, ExecutorOptions& options) {
  options.kernel_set = choose_kernel_set(usable, settings, warn);
  for (Operation& operation : program.operations) {
    operation.kernel_set = choose_kernel_set(usable, settings, warn, &operation);
  }
}

bool is_cpu_set(const std::string& name) {
  if (name.empty()) return false;
  const std::vector<std::string> sets = known_cpu_kernel_sets();
  return std::find(sets.begin(), sets.end(), name) != sets.end();
}

}  // namespace

std::string choose_device(const Settings& settings) {
  if (!settings.device.empty() && !is_gpu(settings.device)) return settings.device;
  if (settings.gpu_layers == 0) return "cpu";
  // Naming a kernel set of the processor chooses it.
  if (settings.device.empty() && is_cpu_set(settings.kernel_path)) return "cpu";
  const std::string obstacle = why_no_gpu();
  if (obstacle.empty()) return "cuda";
  if (is_gpu(settings.device)) fail("cannot use a GPU: {}; use --device cpu", obstacle);
  return "cpu";
}

std::string choose_device(const Settings& settings, const Program& program) {
  const bool names_cpu =
      std::any_of(program.operations.begin(), program.operations.end(),
                  [](const Operation& operation) { return is_cpu_set(operation.kernel_set); });
  return settings.device.empty() && names_cpu ? "cpu" : choose_device(settings);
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
  choose_kernel_sets(usable_cuda_kernel_sets(), settings, warn, program, options);
  return make_cuda_executor(std::move(program), options, gpu_options);
}

std::unique_ptr<Executor> make_executor(Program program, ExecutorOptions options, const Settings& settings,
                                        const Warn& warn) {
  const std::string device = choose_device(settings, program);
  if (is_gpu(device))
    return make_gpu_executor(std::move(program), options, gpu_options_of(settings), settings, warn);
  const bool reference = device == "reference";
  choose_kernel_sets(reference ? std::vector<std::string>{"reference"} : usable_cpu_kernel_sets(), settings,
                     warn, program, options);
  if (reference) return make_reference_executor(std::move(program), options);
  return make_cpu_executor(std::move(program), options);
}

}  // namespace isotone
