#include "c_api/call.h"
#include "c_api/handles.h"

namespace isotone::c_api {

void NamedAdapters::put(const std::string& name, Adapter adapter) {
  const std::scoped_lock lock(mutex_);
  adapters_.insert_or_assign(name, std::move(adapter));
}

Adapter NamedAdapters::get(const std::string& name) const {
  const std::scoped_lock lock(mutex_);
  const auto found = adapters_.find(name);
  if (found == adapters_.end()) fail_usage("no adapter has been loaded as \"{}\"", name);
  return found->second;
}

void NamedAdapters::erase(const std::string& name) {
  const Adapter last = get(name);
  const std::scoped_lock lock(mutex_);
  adapters_.erase(name);
}

std::vector<std::string> NamedAdapters::names() const {
  const std::scoped_lock lock(mutex_);
  std::vector<std::string> names;
  names.reserve(adapters_.size());
  for (const auto& [name, adapter] : adapters_) names.push_back(name);
  return names;
}

#pragma GCC visibility push(default)  // in a namespace, a definition does not inherit that of isotone.h
extern "C" {

isotone_status isotone_adapter_load(isotone_model* model, const char* name, const char* path) {
  return guard([&] {
    Adapter adapter(need_text(path, "path"));
    need(model, "model").model.check_adapter(adapter);
    model->adapters->put(need_text(name, "name"), std::move(adapter));
  });
}

isotone_status isotone_adapter_unload(isotone_model* model, const char* name) {
  return guard([&] { need(model, "model").adapters->erase(need_text(name, "name")); });
}

isotone_status isotone_adapter_save(isotone_model* model, const char* name, const char* folder) {
  return guard(
      [&] { need(model, "model").adapters->get(need_text(name, "name")).save(need_text(folder, "folder")); });
}

}  // extern "C"
#pragma GCC visibility pop
}  // namespace isotone::c_api
