// What lies behind the C API's handle of a model.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "isotone/isotone.h"
#include "isotone/model.h"

namespace isotone::c_api {

// A model's adapters by name. Safe from many threads.
class NamedAdapters {
 public:
  void put(const std::string& name, Adapter adapter);
  // Both throw for an unknown name.
  Adapter get(const std::string& name) const;
  void erase(const std::string& name);
  std::vector<std::string> names() const;

 private:
  mutable std::mutex mutex_;
  std::map<std::string, Adapter> adapters_;
};

}  // namespace isotone::c_api

// Copies share everything.
struct isotone_model {
  isotone::Model model;
  std::shared_ptr<isotone::c_api::NamedAdapters> adapters = std::make_shared<isotone::c_api::NamedAdapters>();
};
