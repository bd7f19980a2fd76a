// Binds requests' adapters to a model's program, and remembers the result for as long as the adapter lives.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "engine/memory/account.h"
#include "isotone/adapter.h"
#include "model/adapter_binding.h"

namespace isotone {

constexpr size_t kMaxStackedAdapters = 16;

// Reads each PATH or PATH:WEIGHT.
std::vector<AdapterUse> read_adapters(std::span<const std::string> names);

// Of its tensors. Binding it takes as much again, and so may a backend.
int64_t adapter_bytes(const Adapter& adapter);

// Safe from many threads.
class AdapterBinder {
 public:
  explicit AdapterBinder(AdapterTargets targets) : targets_(std::move(targets)) {}

  const AdapterTargets& targets() const { return targets_; }
  // Adapters that are bound from now on are paid for from this account.
  void charge(std::shared_ptr<MemoryAccount> account) { account_ = std::move(account); }
  // Throws for an adapter of another model. One whose weight is zero is checked, and left out.
  AdapterStack bind(std::span<const AdapterUse> uses);

 private:
  struct Entry {
    std::weak_ptr<const void> source;
    std::shared_ptr<const BoundAdapter> bound;
    Allowance allowance;
  };

  AdapterTargets targets_;
  std::shared_ptr<MemoryAccount> account_;
  std::mutex mutex_;
  std::map<std::string, Entry> entries_;  // by digest
};

}  // namespace isotone
