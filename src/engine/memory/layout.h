// The sizes of a model's steps and pools for one context and chunk, and the memory that they take.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "backend/cuda/cuda.h"
#include "engine/memory/cache_budget.h"
#include "engine/memory/placing.h"
#include "program/split.h"

namespace isotone {

constexpr int64_t kMebibyte = 1 << 20;

// A model that is about to be compiled.
struct Demand {
  const Program& program;
  const Capacity& capacity;
  const Settings& settings;
  bool on_gpu = false;
  int threads = 1;
  KvStore store;
  int multiprocessors = 0;                    // of the GPU
  std::shared_ptr<const SplitProgram> split;  // set if the GPU leaves the first layers to the CPU
};

// One line of the account.
struct MemoryUse {
  std::string name;
  bool on_device = false;  // as Tenant's
  int64_t bytes = 0;
  int64_t lone_bytes = 0;  // of them, what one request touches when it fills the context
};

// The demand must outlive it.
class Layout {
 public:
  // With the smallest pools that hold the context.
  Layout(const Demand& demand, int context, int chunk);

  // Lets the pools grow into their share of `bytes`.
  void grow(int64_t bytes);

  const SchedulerOptions& schedule() const { return schedule_; }
  ExecutorOptions options() const;
  const Footprint& footprint() const { return footprint_; }
  const PartBytes& parts() const { return parts_; }
  WeightPlacer placer() const;

  // All but the weights and the process's base.
  std::vector<MemoryUse> uses() const;
  // Their total on the device, which on a CPU is all of them, and that on the host of a GPU.
  int64_t device_bytes() const;
  int64_t host_bytes() const;

 private:
  void size_cpu_layers(const ExecutorOptions& options);
  void size_pools(int64_t spare_bytes);
  int64_t pool_bytes(int64_t part_bytes, int64_t count) const;

  const Demand& demand_;
  int context_;
  SchedulerOptions schedule_;
  Footprint footprint_;
  int64_t rare_scratch_ = 0;  // of footprint_.fixed
  PartBytes parts_;
  int64_t cpu_layer_bytes_ = 0;  // of a split program, but for their pools
  PartBytes cpu_layer_parts_;
};

// The settings' chunk, or the default.
int wanted_chunk(const Demand& demand);

GpuOptions gpu_options_for(const Demand& demand, const SchedulerOptions& schedule);

}  // namespace isotone
