// What a model would take and how fast it would run, from its headers. docs/memory.md explains the figures.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "isotone/model.h"

#pragma GCC visibility push(default)
namespace isotone {

struct PlanOptions {
  std::string hardware;  // "h100", "h200", "gh200" or the path of a profile; empty for this machine
  bool speed = true;     // false saves the second or so that measuring this machine takes
};

struct MemoryPlan {
  enum class Place { host, gpu, disk };
  struct Part {
    std::string name;  // for people
    Place place = Place::host;
    int64_t bytes = 0;       // while one request fills the context
    int64_t most_bytes = 0;  // under any load
  };
  // The process's resident memory, or a GPU's.
  struct Total {
    int64_t peak_bytes = 0;  // while one request fills the context
    int64_t most_bytes = 0;  // under any load
    int64_t budget_bytes = 0;
    int64_t least_bytes = 0;  // the smallest budget that works with these settings
  };

  std::string hardware;
  std::string device;
  std::vector<Part> parts;
  Total host;
  Total gpu;  // all zero on a CPU
  int context = 0;
  int chunk = 0;
  int64_t cache_positions = 0;
  int longest_context = 0;           // that the budget allows, up to the model's own
  int longest_resident_context = 0;  // the same with no weight streamed; 0 if some always are

  // Tokens a second for one request, without speculation; 0 if unknown. The first is for a prompt of 512
  // tokens.
  double prefill_speed = 0;
  double decode_speed = 0;
  double decode_speed_when_full = 0;  // at the end of the context
};

// Divides memory as a Model or an Embedder with these options would, and throws where that would for want of
// it.
MemoryPlan plan(const std::string& name, const LoadOptions& load, const PlanOptions& options = {});

// The bytes of `engine.memory` that the process's models leave, their reserve included. Unset if none has a
// budget.
std::optional<int64_t> spare_memory();

}  // namespace isotone
#pragma GCC visibility pop
