// How large the cache's pools are, and the copies that keep the executor's in step with the scheduler's.
#pragma once

#include "config/settings.h"
#include "program/executor.h"
#include "schedule/scheduler.h"

namespace isotone {

// What the cache must hold at once.
struct Capacity {
  int context = 0;
  int sequences = 1;
  bool may_shrink = false;  // to what a GPU has room for
  bool shared = false;      // by any number of requests, so it is as large as the settings and memory allow
};

// Divides a device's memory among the pools. The settings and the capacity must outlive it.
class CacheBudget {
 public:
  CacheBudget(const Program& program, const KvStore& store, const Capacity& capacity,
              const Settings& settings, bool on_gpu);

  // Sets the pages, and how many of them finished sequences may keep.
  void lay_out_pages(SchedulerOptions& schedule) const;
  // `schedule` has its chunk, its sequences and its pages.
  StateShape choose_state_shape(const SchedulerOptions& schedule) const;

 private:
  const Capacity& capacity_;
  const Settings& settings_;
  bool on_gpu_;
  int64_t spare_bytes_ = 0;  // beyond the weights
  int window_ = 0;           // of the window pool, or 0 for none
  int64_t position_bytes_ = 0;
  int64_t window_position_bytes_ = 0;
  int64_t slot_bytes_ = 0;
};

// Makes the copies that must precede the plan's step.
void make_copies(Executor& executor, const Plan& plan);

}  // namespace isotone
