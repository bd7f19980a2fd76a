#include "engine/load/runtime.h"

#include <utility>

#include "base/fail.h"
#include "engine/expert_tally.h"
#include "engine/load/device.h"
#include "engine/load/expert_settings.h"
#include "engine/load/gpu_layers.h"
#include "engine/memory/opening.h"

namespace isotone {

Runtime make_runtime(LoadedModel model, const Capacity& capacity, const Settings& settings,
                     const Warn& warn) {
  const std::string device = choose_device(settings, model.program);
  const ExpertSetup experts(model.program, settings, warn);
  Opening opening = divide_memory(model.program, capacity, settings, device, warn);
  const ExecutorOptions& options = opening.division.options;
  Runtime runtime;
  runtime.schedule = opening.division.schedule;
  runtime.routed = list_routed(model.program);
  runtime.kv_type = options.kv_type;
  runtime.kv_store = options.kv_store;
  runtime.placement = options.placement;
  runtime.token_limit = model.vocabulary;
  runtime.context_key = model.context_key;
  runtime.context_can_grow = !model.context_is_hard || opening.division.context < model.context_length;
  runtime.info = {.family = model.family,
                  .device = device,
                  .threads = options.threads,
                  .context = opening.division.context,
                  .vocabulary = model.program.values[model.program.result].width};
  if (opening.split) {
    runtime.executor = make_split_executor(*opening.split, options, opening.gpu_options, settings, warn);
  } else if (is_gpu(device)) {
    GpuOptions& gpu_options = opening.gpu_options;
    gpu_options.token_limit = runtime.token_limit;
    std::unique_ptr<GpuExecutor> gpu =
        make_gpu_executor(std::move(model.program), options, gpu_options, settings, warn);
    runtime.gpu = gpu.get();
    runtime.steps_ahead = gpu->steps_ahead();
    runtime.executor = std::move(gpu);
  } else {
    runtime.executor = make_executor(std::move(model.program), options, settings, warn);
  }
  runtime.resident_experts = experts.apply(*runtime.executor);
  runtime.account = opening.open_account(settings);
  runtime.info.kernel_set = runtime.executor->kernel_set();
  return runtime;
}

Capacity shared_capacity(const LoadedModel& model, const Config& config, const Warn& warn,
                         Capacity capacity) {
  const Settings& settings = config.values();
  capacity.context = choose_context(model, settings, warn);
  capacity.may_shrink = !settings.context;
  capacity.shared = true;
  if (settings.cache_positions && *settings.cache_positions < capacity.context) {
    if (settings.context) {
      fail_usage("{}: a cache of {} positions cannot hold a context of {}; raise it, or lower --context",
                 config.source_of("kvcache.totalPositions"), *settings.cache_positions, capacity.context);
    }
    capacity.context = *settings.cache_positions;
  }
  return capacity;
}

Runtime make_shared_runtime(LoadedModel model, const Checkpoint& checkpoint, const Config& config,
                            const Warn& warn, Capacity capacity) {
  const Settings& settings = config.values();
  capacity = shared_capacity(model, config, warn, std::move(capacity));
  DiskOptions disk = describe_for_disk(checkpoint, model.program, config);
  Runtime runtime = make_runtime(std::move(model), capacity, settings, warn);
  runtime.disk = std::move(disk);
  if (runtime.info.context == settings.cache_positions) {
    runtime.context_can_grow = false;
    runtime.context_key = "kvcache.totalPositions";
  }
  return runtime;
}

}  // namespace isotone
