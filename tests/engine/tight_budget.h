// Loads a model into a budget that is exact to the byte, so that even a tiny one has weights that do not fit.
#pragma once

#include "engine/load/device.h"
#include "engine/load/runtime.h"
#include "engine/load/tenants.h"
#include "engine/memory/opening.h"
#include "engine/model_state.h"

namespace isotone {

// What the accountant will find, at the least chunk that the settings allow.
struct LeastNeeds {
  Footprint weights;
  int64_t device_bytes = 0;
  int64_t host_bytes = 0;  // beside a GPU
  Room ample;
};

inline LeastNeeds least_needs(const std::string& path, const LoadOptions& options) {
  constexpr int64_t kAmple = int64_t{8} << 30;
  const Config config = read_config_quietly(options);
  const Settings& settings = config.values();
  const Warn warn = warnings_of(options);
  const int multiprocessors = is_gpu(settings.device) ? query_gpu_memory().multiprocessors : 0;
  const Room room{.host = kAmple, .gpu = kAmple, .multiprocessors = multiprocessors};
  const auto checkpoint = open_model(path);
  const LoadedModel model = load_configured(*checkpoint, settings);
  Capacity capacity = shared_capacity(model, config, warn, {});
  capacity.tenants =
      open_tenants(path, *checkpoint, model, settings, options).needs(settings, multiprocessors);
  const Demand demand = demand_of(model.program, capacity, settings, room, warn);
  const Layout layout(demand, capacity.context, settings.chunk.value_or(16));
  return {.weights = layout.footprint(),
          .device_bytes = layout.device_bytes() + layout.placer().least_bytes(),
          .host_bytes = layout.host_bytes(),
          .ample = room};
}

struct TightBudget {
  double weight_share = 0;  // of the weights' bytes, to add to the least that works
  // On a CPU, streamed weights then bypass the page cache. For a GPU, they stay in their file.
  bool host_is_full = false;
  bool takes_adapters = false;  // later, with requests
};

inline Model load_within(const TightBudget& budget, const std::string& path, LoadOptions options) {
  constexpr int64_t kGpuAdapterBytes = 32 * kMebibyte;
  if (budget.takes_adapters) options.settings.push_back({"engine.memoryReserve", "2M"});
  const LeastNeeds needs = least_needs(path, options);
  const auto weights =
      static_cast<double>(needs.weights.matrices + needs.weights.head + needs.weights.experts);
  const int64_t bytes = needs.device_bytes + static_cast<int64_t>(budget.weight_share * weights);
  Room room = needs.ample;
  const bool on_gpu = room.multiprocessors > 0;
  if (on_gpu) {
    // The division takes the lesser of these two, and adapters what the stated one has left.
    room.gpu = bytes;
    options.settings.push_back(
        {"engine.gpuMemory", std::to_string(bytes + (budget.takes_adapters ? kGpuAdapterBytes : 0))});
  } else {
    options.settings.push_back({"engine.memory", std::to_string(bytes)});
  }
  if (budget.host_is_full) room.host = on_gpu ? needs.host_bytes : bytes;
  return ModelAccess::load_in(room, path, options);
}

}  // namespace isotone
