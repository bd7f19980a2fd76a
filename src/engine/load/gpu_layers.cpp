#include "engine/load/gpu_layers.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "engine/load/device.h"
#include "engine/load/split_executor.h"

namespace isotone {

std::shared_ptr<const SplitProgram> split_for_gpu(const Program& program, const Settings& settings) {
  const int layers = count_layers(program);
  const int on_gpu = settings.gpu_layers.value_or(layers);
  if (on_gpu >= layers) return nullptr;
  if (can_split(program, layers - on_gpu))
    return std::make_shared<const SplitProgram>(split_layers(program, layers - on_gpu));
  int more = on_gpu;
  while (more < layers && !can_split(program, layers - more)) ++more;
  fail_usage(
      "--gpu-layers {}: layers on both sides of that cut share keys, values or other state; the next number "
      "that works is {}",
      on_gpu, more);
}

ExecutorOptions cpu_part_options(ExecutorOptions options) {
  options.kernel_set.clear();
  options.placement = {};
  return options;
}

void check_split_placement(const SplitProgram& split, const Placement& placement) {
  const auto routes = [](const Operation& operation) {
    return std::holds_alternative<Experts>(operation.action);
  };
  const std::vector<Operation>& on_cpu = split.front.operations;
  if (placement.expert_bytes == Placement::kAll || std::none_of(on_cpu.begin(), on_cpu.end(), routes)) return;
  fail(
      "--gpu-layers keeps every expert resident, but the GPU's layers would need an expert cache; give it "
      "fewer layers and no moe.cache.maxBytes, or leave it out to stream the experts");
}

std::unique_ptr<Executor> make_split_executor(const SplitProgram& split, const ExecutorOptions& options,
                                              const GpuOptions& gpu_options, const Settings& settings,
                                              const Warn& warn) {
  Settings on_cpu = settings;
  on_cpu.device = "cpu";
  on_cpu.kernel_path.clear();
  std::unique_ptr<Executor> back = make_gpu_executor(split.back, options, gpu_options, settings, warn);
  return join_executors(make_executor(split.front, cpu_part_options(options), on_cpu, warn), std::move(back),
                        split.front);
}

}  // namespace isotone
