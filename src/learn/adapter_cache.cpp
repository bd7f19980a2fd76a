#include "learn/adapter_cache.h"

#include <algorithm>

#include "engine/load/adapters.h"

namespace isotone::learn {
namespace {

constexpr size_t kMostEntries = 256;
constexpr int64_t kMostBytes = 512 << 20;

}  // namespace

Adapter AdapterCache::get(const std::string& name, const std::string& content,
                          const std::function<Adapter()>& load) {
  const std::shared_ptr<Entry> entry = find(name, content);
  const std::lock_guard lock(entry->loading);
  if (!entry->adapter) {
    entry->adapter = load();
    trim(*entry, adapter_bytes(*entry->adapter));
  }
  return *entry->adapter;
}

std::shared_ptr<AdapterCache::Entry> AdapterCache::find(const std::string& name, const std::string& content) {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find(
      entries_, name, [](auto& entry) -> auto& { return entry->name; });
  if (found != entries_.end() && (*found)->content == content) {
    entries_.splice(entries_.begin(), entries_, found);
    return entries_.front();
  }
  if (found != entries_.end()) entries_.erase(found);
  if (entries_.size() == kMostEntries) entries_.pop_back();
  const std::shared_ptr<Entry>& entry = entries_.emplace_front(std::make_shared<Entry>());
  entry->name = name;
  entry->content = content;
  return entry;
}

void AdapterCache::trim(Entry& used, int64_t bytes) {
  const std::lock_guard lock(mutex_);
  used.bytes = bytes;
  int64_t total = 0;
  std::erase_if(entries_,
                [&](auto& entry) { return (total += entry->bytes) > kMostBytes && entry.get() != &used; });
}

}  // namespace isotone::learn
