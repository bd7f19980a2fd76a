#include "program/expert_control.h"

#include <exception>
#include <set>

#include "base/fail.h"
#include "isotone/generation.h"

namespace isotone {

using Lock = std::lock_guard<std::mutex>;

ExpertControl::ExpertControl(const std::vector<ExpertLayer>& layers, const Placement& placement,
                             int64_t step_bytes)
    : residency_(layers, placement.expert_bytes,
                 placement.expert_policy == ExpertPolicy::lru ? ExpertResidency::Policy::lru
                                                              : ExpertResidency::Policy::frequency),
      most_bytes_(placement.expert_bytes),
      step_bytes_(step_bytes) {
  if (most_bytes_ < step_bytes) {
    fail_usage("an expert cache of {} bytes is under the {} that a step needs; raise moe.cache.maxBytes",
               most_bytes_, step_bytes);
  }
}

ExpertCacheStats ExpertControl::stats() const {
  const Lock lock(mutex_);
  return residency_.stats();
}

std::vector<ExpertLayer> ExpertControl::layers() const {
  std::vector<ExpertLayer> layers(residency_.layers());
  for (int layer = 0; layer < residency_.layers(); ++layer) layers[layer] = residency_.layer(layer);
  return layers;
}

std::vector<ExpertKey> ExpertControl::residents() const {
  const Lock lock(mutex_);
  return residency_.residents();
}

bool ExpertControl::contains(ExpertKey key) const {
  check({&key, 1});
  const Lock lock(mutex_);
  return residency_.contains(key);
}

void ExpertControl::release(ExpertKey key) {
  const Lock lock(mutex_);
  residency_.release(key);
}

bool ExpertControl::look_up(ExpertKey key) {
  if (contains(key)) check_room_to_protect({&key, 1});
  const Lock lock(mutex_);
  if (!residency_.look_up(key)) return false;
  residency_.lease(key);
  return true;
}

void ExpertControl::insert(ExpertKey key) {
  check({&key, 1});
  load({&key, 1}, /*pinned=*/false);
}

void ExpertControl::prefetch(std::span<const ExpertKey> keys) {
  check(keys);
  for (const ExpertKey key : keys.first(acquire_favoured(keys))) release(key);
}

void ExpertControl::pin(std::span<const ExpertKey> keys) {
  check(keys);
  check_room_to_protect(keys);
  load(keys, /*pinned=*/true);
}

void ExpertControl::unpin(std::span<const ExpertKey> keys) {
  check(keys);
  const Lock lock(mutex_);
  for (const ExpertKey key : keys) residency_.set_pinned(key, false);
}

void ExpertControl::resize(int64_t bytes) {
  if (bytes > most_bytes_) {
    fail_usage(
        "the expert cache cannot grow to {} bytes: the budget gave it {} at loading; raise --memory "
        "or moe.cache.maxBytes",
        bytes, most_bytes_);
  }
  {
    const Lock lock(mutex_);
    const int64_t held = residency_.protected_bytes();
    if (bytes < held + step_bytes_) {
      fail_usage("the expert cache cannot shrink to {} bytes: a step needs {}, and pins and leases hold {}",
                 bytes, step_bytes_, held);
    }
    residency_.resize(bytes, evicted_);
  }
  drop_evicted();
  fit(bytes);
}

void ExpertControl::clear() {
  with_residency([this](ExpertResidency& residency) { residency.clear(evicted_); });
  drop_evicted();
  fit(residency_.used_bytes());
  fit(residency_.allowed_bytes());
}

bool ExpertControl::acquire(ExpertKey key) {
  {
    const Lock lock(mutex_);
    const bool present = residency_.contains(key);
    if (!present && !residency_.insert(key, evicted_)) return false;
    residency_.lease(key);
    if (present) return true;
  }
  drop_evicted();
  try {
    start_load(key);
  } catch (...) {
    release(key);
    discard(key);
    throw;
  }
  return true;
}

void ExpertControl::discard(ExpertKey key) {
  if (with_residency([key](ExpertResidency& all) { return all.contains(key) && all.erase(key); })) drop(key);
}

void ExpertControl::check(std::span<const ExpertKey> keys) const {
  for (const ExpertKey key : keys) {
    if (residency_.exists(key)) continue;
    if (key.layer < 0 || key.layer >= residency_.layers()) {
      fail_usage("there is no layer {} of experts: they go from 0 to {}", key.layer, residency_.layers() - 1);
    }
    fail_usage("layer {} has no expert {}: they go from 0 to {}", key.layer, key.expert,
               residency_.layer(key.layer).experts - 1);
  }
}

void ExpertControl::check_room_to_protect(std::span<const ExpertKey> keys) const {
  const Lock lock(mutex_);
  int64_t bytes = residency_.protected_bytes();
  for (const ExpertKey key : std::set<ExpertKey>(keys.begin(), keys.end())) {
    if (!residency_.is_protected(key)) bytes += residency_.layer(key.layer).expert_bytes;
  }
  if (bytes + step_bytes_ <= residency_.allowed_bytes()) return;
  fail_usage(
      "pinned and leased experts would hold {} of the cache's {} bytes, and a step needs {} more; keep "
      "fewer, or raise --memory or moe.cache.maxBytes",
      bytes, residency_.allowed_bytes(), step_bytes_);
}

// Leases as many as fit, from the first, so that none evicts another. Gives their number.
size_t ExpertControl::acquire_favoured(std::span<const ExpertKey> keys) {
  size_t count = 0;
  try {
    for (; count < keys.size() && acquire(keys[count]); ++count)
      with_residency([&](ExpertResidency& residency) { residency.favour(keys[count]); });
  } catch (...) {
    for (const ExpertKey key : keys.first(count)) release(key);
    throw;
  }
  return count;
}

// The caller has seen that they fit.
void ExpertControl::load(std::span<const ExpertKey> keys, bool pinned) {
  keys = keys.first(acquire_favoured(keys));
  std::exception_ptr error;
  size_t loaded = 0;
  try {
    for (; loaded < keys.size(); ++loaded) finish_load(keys[loaded]);
  } catch (...) {
    error = std::current_exception();
  }
  with_residency([&](ExpertResidency& residency) {
    for (const ExpertKey key : keys) {
      if (pinned && !error) residency.set_pinned(key, true);
      residency.release(key);
    }
  });
  for (const ExpertKey key : keys.subspan(loaded)) discard(key);
  if (error) std::rethrow_exception(error);
}

void ExpertControl::drop_evicted() {
  for (const ExpertKey key : evicted_) drop(key);
  evicted_.clear();
}

}  // namespace isotone
