// What lives in a model's budget beside the model.
#pragma once

#include <cstdint>
#include <string>

#include "config/settings.h"
#include "program/program.h"

namespace isotone {

struct Tenant {
  std::string name;
  int64_t bytes = 0;
  int64_t position_bytes = 0;  // more, for each position of the model's cache
  bool on_device = false;      // in the GPU's memory, if that is where the model runs
};

// A second model that is wholly resident, and whose cache is as large as the first's.
Tenant draft_tenant(const Program& program, const Settings& settings, int multiprocessors);

}  // namespace isotone
