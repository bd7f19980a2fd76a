// A program, compiled for its device within its budget: all that an engine needs to run steps.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "backend/cuda/cuda.h"
#include "engine/disk/identity.h"
#include "engine/load/loading.h"
#include "engine/memory/account.h"
#include "engine/memory/cache_budget.h"

namespace isotone {

struct Runtime {
  std::unique_ptr<Executor> executor;
  GpuExecutor* gpu = nullptr;  // the executor, if it is one
  int steps_ahead = 1;         // the most that a GPU queues at once
  SchedulerOptions schedule;
  std::vector<std::string> routed;                  // the ids of the operations that choose experts
  std::shared_ptr<ExpertControl> resident_experts;  // stands in for a cache, if all experts are resident
  DType kv_type = DType::f16;
  KvStore kv_store;
  Placement placement;
  int token_limit = 0;  // ids stay below this
  bool context_can_grow = true;
  std::string context_key;  // the model's own setting for its context
  ModelInfo info;           // but for what depends on the tokenizer
  DiskOptions disk;
  std::shared_ptr<MemoryAccount> account;
};

Runtime make_runtime(LoadedModel model, const Capacity& capacity, const Settings& settings, const Warn& warn);
// For any number of requests. Of `capacity`, only the tenants, the earlier peak and the room are kept.
Capacity shared_capacity(const LoadedModel& model, const Config& config, const Warn& warn, Capacity capacity);
// With that capacity, and the disk cache if the settings name one.
Runtime make_shared_runtime(LoadedModel model, const Checkpoint& checkpoint, const Config& config,
                            const Warn& warn, Capacity capacity = {});

}  // namespace isotone
