// What lies behind the public AdapterStore.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "isotone/adapter_store.h"
#include "learn/adapter_cache.h"
#include "learn/example_log.h"
#include "learn/learned_folder.h"

namespace isotone {

struct AdapterStore::State {
  // What has been read of a learned adapter.
  struct Known {
    Known(std::string head_id, const std::string& examples_path)
        : id(std::move(head_id)), log(examples_path) {}

    std::string id;
    learn::ExampleLog log;
    std::mutex mutex;                      // for the next
    std::vector<AdapterVersion> versions;  // from 1
  };

  // Throws for a name that no adapter could have, so none ever leads out of the folder.
  learn::LearnedFolder folder_of(const std::string& name) const;
  // Throws unless it is a learned adapter.
  learn::LearnedFolder learned(const std::string& name) const;
  // Unset for version 0.
  std::optional<Adapter> version(const learn::LearnedFolder& folder, const learn::Head& head, int number);
  AdapterHistory history(const learn::LearnedFolder& folder);
  std::shared_ptr<learn::ExampleLog> log(const learn::LearnedFolder& folder, const learn::Head& head);
  // Each file is read once, since a version never changes.
  std::vector<AdapterVersion> versions(const learn::LearnedFolder& folder, const learn::Head& head);
  learn::Selection select(const learn::LearnedFolder& folder, const learn::Head& head);

  std::string path;
  learn::AdapterCache loaded;
  std::mutex mutex;
  std::map<std::string, std::shared_ptr<Known>> known;  // by name

 private:
  std::shared_ptr<Known> known_of(const learn::LearnedFolder& folder, const learn::Head& head);
};

}  // namespace isotone
