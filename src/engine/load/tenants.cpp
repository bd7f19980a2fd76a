#include "engine/load/tenants.h"

namespace isotone {

std::vector<Tenant> Tenants::needs(const Settings& settings, int multiprocessors) const {
  std::vector<Tenant> all;
  all.reserve(adapters.size() + 1);
  for (const AdapterUse& use : adapters)
    all.push_back({.name = use.adapter.name(), .bytes = adapter_bytes(use.adapter), .on_device = true});
  if (draft) all.push_back(draft->tenant(settings, multiprocessors));
  return all;
}

Tenants open_tenants(const std::string& name, const Checkpoint& checkpoint, const LoadedModel& model,
                     const Settings& settings, const LoadOptions& options) {
  Tenants tenants{.binder = std::make_unique<AdapterBinder>(AdapterTargets(checkpoint, model, name)),
                  .adapters = read_adapters(settings.adapters)};
  tenants.binder->bind(tenants.adapters);
  tenants.draft = open_draft(checkpoint, model, settings, options);
  return tenants;
}

}  // namespace isotone
