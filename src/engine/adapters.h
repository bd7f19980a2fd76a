// Binds requests' adapters to a model's program, and remembers the result for as long as the adapter lives.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "isotone/adapter.h"
#include "model/adapter_binding.h"

namespace isotone {

constexpr size_t kMaxStackedAdapters = 16;

// Reads each PATH or PATH:WEIGHT.
std::vector<AdapterUse> read_adapters(std::span<const std::string> names);

// Safe from many threads.
class AdapterBinder {
 public:
  explicit AdapterBinder(AdapterTargets targets) : targets_(std::move(targets)) {}

  const AdapterTargets& targets() const { return targets_; }
  // Throws for an adapter of another model. One whose weight is zero is checked, and left out.
  AdapterStack bind(std::span<const AdapterUse> uses);

 private:
  struct Entry {
    std::weak_ptr<const void> source;
    std::shared_ptr<const BoundAdapter> bound;
  };

  AdapterTargets targets_;
  std::mutex mutex_;
  std::map<std::string, Entry> entries_;  // by digest
};

}  // namespace isotone
