// What the settings load beside a model that generates, and inside its memory budget: adapters and a drafter.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/draft/drafters.h"
#include "engine/load/adapters.h"

namespace isotone {

struct Tenants {
  std::unique_ptr<AdapterBinder> binder;
  std::vector<AdapterUse> adapters;  // already bound
  std::optional<DraftSource> draft;

  // What they have yet to take, on a GPU with so many multiprocessors, or with 0 on a CPU.
  std::vector<Tenant> needs(const Settings& settings, int multiprocessors) const;
};

// Reads the adapters, but none of the drafter's weights. Throws if either does not fit the model.
Tenants open_tenants(const std::string& name, const Checkpoint& checkpoint, const LoadedModel& model,
                     const Settings& settings, const LoadOptions& options);

}  // namespace isotone
