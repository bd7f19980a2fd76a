// Divides the memory budgets among a model's weights, cache and scratch. Loading and `isotone plan` both ask
// it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "engine/memory/layout.h"
#include "engine/memory/room.h"

namespace isotone {

struct Division {
  int context = 0;
  SchedulerOptions schedule;
  ExecutorOptions options;
  Footprint footprint;
  PlacedWeights weights;
  int64_t hosted_weights = 0;   // of those that a GPU lacks, the bytes in the host's memory
  std::vector<MemoryUse> uses;  // all of them, the process's base first
  int64_t host_budget = 0;
  int64_t gpu_budget = 0;
  std::vector<std::string> warnings;

  // The most that the process has resident, and the most of the GPU's memory that the model takes.
  int64_t host_bytes() const;
  int64_t gpu_bytes() const;
  // Of the weights that steps read whole, those that are not on the device.
  int64_t absent_weights() const;
};

// The demand must outlive it.
class Accountant {
 public:
  Accountant(const Demand& demand, const Room& room);

  // Throws, naming the smallest budget that would work, if there is too little.
  Division divide() const;

  // The smallest budgets that work, with a margin for the base, which differs a little from run to run.
  struct Least {
    int64_t host = 0;
    int64_t gpu = 0;
  };
  Least least() const;

  // The longest context, up to `most`, that could be asked for; 0 if there is none. With `ample`, the
  // longest that leaves room for all the weights.
  int longest_context(int most, bool ample) const;

 private:
  int least_context() const;
  int least_chunk() const;
  int64_t device_budget() const;
  // What is left of the device's budget for weights; below zero too if the host of a GPU is short.
  int64_t room_beside(const Layout& layout) const;
  void check_least() const;
  Division shrink() const;
  Division settle(Layout layout, int context) const;

  const Demand& demand_;
  Room room_;
  int64_t host_budget_;
  int64_t gpu_budget_;
};

// Everything resident, and no budget: for the reference backend, and for a model that is another's tenant.
Division divide_freely(const Demand& demand);

}  // namespace isotone
