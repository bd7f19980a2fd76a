// A cache of bounded size that forgets what was used longest ago.
#pragma once

#include <cstddef>
#include <functional>
#include <list>
#include <mutex>
#include <unordered_map>
#include <utility>

namespace isotone::grammar {

// Safe from many threads.
template <class Key, class Value, class Hash = std::hash<Key>>
class Recent {
 public:
  explicit Recent(size_t capacity_bytes) : capacity_(capacity_bytes) {}

  // `make` returns a value and the bytes that it and its key take. It runs without the lock, so two threads
  // may make the same value.
  template <class Make>
  Value get(const Key& key, const Make& make) {
    std::unique_lock lock(mutex_);
    if (const auto found = entries_.find(key); found != entries_.end()) {
      order_.splice(order_.end(), order_, found->second.place);
      return found->second.value;
    }
    lock.unlock();
    std::pair<Value, size_t> made = make();
    if (made.second > capacity_) return std::move(made.first);
    lock.lock();
    const auto [entry, added] = entries_.try_emplace(key, Entry{made.first, made.second, {}});
    if (added) {
      entry->second.place = order_.insert(order_.end(), &entry->first);
      bytes_ += made.second;
    }
    for (; bytes_ > capacity_; order_.pop_front()) {
      const auto oldest = entries_.find(*order_.front());
      bytes_ -= oldest->second.bytes;
      entries_.erase(oldest);
    }
    return std::move(made.first);
  }

 private:
  struct Entry {
    Value value;
    size_t bytes = 0;
    typename std::list<const Key*>::iterator place;
  };

  size_t capacity_;
  std::mutex mutex_;
  std::unordered_map<Key, Entry, Hash> entries_;
  std::list<const Key*> order_;  // oldest first
  size_t bytes_ = 0;
};

}  // namespace isotone::grammar
