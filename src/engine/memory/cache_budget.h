// How large the cache's pools are.
#pragma once

#include <limits>
#include <optional>
#include <vector>

#include "config/settings.h"
#include "engine/memory/room.h"
#include "engine/memory/tenant.h"
#include "program/executor.h"
#include "schedule/scheduler.h"

namespace isotone {

// What the cache must hold at once, and what else the model's budget must.
struct Capacity {
  int context = 0;
  int sequences = 1;
  bool may_shrink = false;  // to what memory has room for
  bool shared = false;      // by any number of requests, so it is as large as the settings and memory allow
  bool pooled = false;      // an embedder's: `sequences` texts share a step, and nothing outlasts them
  bool counted = false;     // already, as another model's tenant
  std::vector<Tenant> tenants;
  // The process's peak from before the model was opened. A later one counts against the budget.
  int64_t earlier_peak = std::numeric_limits<int64_t>::max();
  std::optional<Room> room;  // to divide in place of what the machine is measured to have
};

// The memory of one item of each pool.
struct PartBytes {
  int64_t block = 0;
  int64_t window_block = 0;
  int64_t slot = 0;
};

// What the pools may take beyond the least that holds the context.
struct CacheRoom {
  int64_t spare_bytes = 0;
  PartBytes parts;
  bool on_gpu = false;
};

// Divides spare memory among the pools. The settings and the capacity must outlive it.
class CacheBudget {
 public:
  CacheBudget(const Program& program, const KvStore& store, const Capacity& capacity,
              const Settings& settings, const CacheRoom& room);

  // Sets the pages, how many of them finished sequences may keep, and the state's pools. `schedule` has its
  // chunk.
  void size_pools(SchedulerOptions& schedule) const;

 private:
  void lay_out_pages(SchedulerOptions& schedule) const;
  StateShape choose_state_shape(const SchedulerOptions& schedule) const;

  const Capacity& capacity_;
  const Settings& settings_;
  CacheRoom room_;
  int window_ = 0;  // of the window pool, or 0 for none
  bool has_state_ = false;
};

}  // namespace isotone
