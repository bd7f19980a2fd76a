// What lies behind the public AdapterStore.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "isotone/adapter_store.h"
#include "learn/adapter_cache.h"
#include "learn/example_log.h"
#include "learn/learned_folder.h"

namespace isotone {

struct AdapterStore::State {
  // Throws for a name that no adapter could have, so none ever leads out of the folder.
  learn::LearnedFolder folder_of(const std::string& name) const;
  // Throws unless it is a learned adapter.
  learn::LearnedFolder learned(const std::string& name) const;
  // Unset for version 0.
  std::optional<Adapter> version(const learn::LearnedFolder& folder, const learn::Head& head, int number);
  std::shared_ptr<learn::ExampleLog> log(const learn::LearnedFolder& folder, const learn::Head& head);
  learn::Selection select(const learn::LearnedFolder& folder, const learn::Head& head);

  std::string path;
  learn::AdapterCache loaded;
  std::mutex mutex;
  std::map<std::string, std::pair<std::string, std::shared_ptr<learn::ExampleLog>>> logs;  // with Head::id
};

}  // namespace isotone
