// An executor's expert cache, as the engine and the public API see it. The rules are here, once: a backend
// derives from it, and supplies the memory and the loading.
#pragma once

#include <cstdint>
#include <mutex>
#include <span>
#include <vector>

#include "cache/expert_residency.h"
#include "program/placement.h"

namespace isotone {

// A key that does not exist is a usage error. So is a pin, a lease or a size that would leave a step no room.
class ExpertControl {
 public:
  virtual ~ExpertControl() = default;

  // These are safe from any thread, even while a step runs.
  ExpertCacheStats stats() const;
  std::vector<ExpertLayer> layers() const;
  std::vector<ExpertKey> residents() const;
  bool contains(ExpertKey key) const;
  void release(ExpertKey key);

  // These may be called only between steps, by one thread at a time.
  // Counts a hit or a miss. A hit is leased, until release().
  bool look_up(ExpertKey key);
  // Returns once it is loaded.
  void insert(ExpertKey key);
  // Starts to load as many as fit, from the first.
  void prefetch(std::span<const ExpertKey> keys);
  // All or none.
  void pin(std::span<const ExpertKey> keys);
  void unpin(std::span<const ExpertKey> keys);
  // To at most the size that it began with.
  void resize(int64_t bytes);
  void clear();

 protected:
  // `step_bytes` is the room that a step needs beside the pins and the callers' leases.
  ExpertControl(const std::vector<ExpertLayer>& layers, const Placement& placement, int64_t step_bytes);

  // What a backend supplies. They are called without the lock, by the thread that may change the cache.
  // Finds memory for an expert that has just become resident, and starts to fill it.
  virtual void start_load(ExpertKey key) = 0;
  // Returns once a resident expert can be used, or throws.
  virtual void finish_load(ExpertKey key) = 0;
  // Frees the memory of an expert that is no longer resident, and may still be loading.
  virtual void drop(ExpertKey key) = 0;
  // Gives back memory beyond `bytes`, in which the residents fit, or claims it again.
  virtual void fit(int64_t bytes) = 0;

  // Leases an expert, after inserting it and starting its load if it is absent. False if there is no room.
  bool acquire(ExpertKey key);
  // Removes an expert whose load failed, unless it is leased or pinned.
  void discard(ExpertKey key);

  // Calls work(residency) under the lock.
  template <class Work>
  decltype(auto) with_residency(const Work& work) {
    const std::lock_guard lock(mutex_);
    return work(residency_);
  }

 private:
  void check(std::span<const ExpertKey> keys) const;
  void check_room_to_protect(std::span<const ExpertKey> keys) const;
  size_t acquire_favoured(std::span<const ExpertKey> keys);
  void load(std::span<const ExpertKey> keys, bool pinned);
  void drop_evicted();

  mutable std::mutex mutex_;
  ExpertResidency residency_;
  int64_t most_bytes_;
  int64_t step_bytes_;
  std::vector<ExpertKey> evicted_;
};

}  // namespace isotone
