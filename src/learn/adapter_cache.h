// The adapters that were used last, so that a request seldom waits for a file.
#pragma once

#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "isotone/adapter.h"

namespace isotone::learn {

// Safe from many threads. Those that want one adapter share one load, and others do not wait for it.
class AdapterCache {
 public:
  // What is kept under `name` is dropped if `content` differs from the last time.
  Adapter get(const std::string& name, const std::string& content, const std::function<Adapter()>& load);

 private:
  struct Entry {
    std::string name;
    std::string content;
    int64_t bytes = 0;  // under the cache's lock
    std::mutex loading;
    std::optional<Adapter> adapter;
  };

  std::shared_ptr<Entry> find(const std::string& name, const std::string& content);
  void trim(Entry& used, int64_t bytes);

  std::mutex mutex_;
  std::list<std::shared_ptr<Entry>> entries_;  // the last used first
};

}  // namespace isotone::learn
