#include "engine/load/adapters.h"

#include <charconv>
#include <cmath>

#include "base/fail.h"
#include "formats/model_file.h"

namespace isotone {

std::vector<AdapterUse> read_adapters(std::span<const std::string> names) {
  std::vector<AdapterUse> uses;
  for (const std::string& name : names) {
    const size_t colon = name.rfind(':');
    if (colon == std::string::npos || file_exists(name)) {
      uses.push_back({Adapter(name)});
      continue;
    }
    float weight = 0;
    const char* const end = name.data() + name.size();
    const auto [reached, error] = std::from_chars(name.data() + colon + 1, end, weight);
    if (error != std::errc() || reached != end) {
      fail_usage("{}: an adapter is given as PATH or PATH:WEIGHT, such as my-adapter:0.5", name);
    }
    uses.push_back({Adapter(name.substr(0, colon)), weight});
  }
  return uses;
}

int64_t adapter_bytes(const Adapter& adapter) {
  int64_t bytes = 0;
  for (const auto& [name, tensor] : adapter.tensors())
    bytes += byte_size(DType::f32, std::ssize(tensor.values));
  return bytes;
}

AdapterStack AdapterBinder::bind(std::span<const AdapterUse> uses) {
  if (uses.size() > kMaxStackedAdapters) {
    fail_usage("{} adapters were given, but at most {} can be stacked", uses.size(), kMaxStackedAdapters);
  }
  AdapterStack stack;
  std::unique_lock lock(mutex_);
  std::erase_if(entries_, [](const auto& entry) { return entry.second.source.expired(); });
  for (const auto& [adapter, weight] : uses) {
    if (!std::isfinite(weight)) fail_usage("{}: an adapter's weight must be a finite number", adapter.name());
    auto found = entries_.find(adapter.digest());
    if (found == entries_.end()) {
      // Requests with other adapters, or none, need not wait for this one.
      lock.unlock();
      Entry entry{.source = adapter.state_};
      // Its own tensors, their bound copy and the backend's.
      if (account_)
        entry.allowance = account_->take(3 * adapter_bytes(adapter), "the adapter " + adapter.name());
      entry.bound = std::make_shared<const BoundAdapter>(targets_.bind(adapter));
      lock.lock();
      found = entries_.emplace(adapter.digest(), std::move(entry)).first;
    }
    if (weight == 0) continue;
    stack.adapters.push_back({found->second.bound, weight});
    stack.key += fmt::format("{}*{} ", adapter.digest(), weight);
  }
  return stack;
}

}  // namespace isotone
