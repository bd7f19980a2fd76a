#include "cache/expert_residency.h"

#include <cmath>

#include "isotone/generation.h"

namespace isotone {
namespace {

// A score has a slow part, for what a text keeps choosing, and a fast one, for what its last tokens chose.
constexpr std::array kDecays{0.97F, 0.6F};  // for each token
constexpr std::array kGains{1.0F, 2.0F};
constexpr float kLowestScore = 1e-20F;  // keeps clear of subnormal numbers

constexpr float highest_score(size_t part) { return kGains[part] / (1 - kDecays[part]); }

}  // namespace

ExpertResidency::ExpertResidency(const std::vector<ExpertLayer>& layers, int64_t allowed_bytes, Policy policy)
    : policy_(policy), allowed_bytes_(allowed_bytes) {
  for (const ExpertLayer& layer : layers)
    layers_.push_back({.expert_bytes = layer.expert_bytes, .entries = std::vector<Entry>(layer.experts)});
}

bool ExpertResidency::exists(ExpertKey key) const {
  return key.layer >= 0 && key.layer < layers() && key.expert >= 0 && key.expert < layer(key.layer).experts;
}

ExpertLayer ExpertResidency::layer(int index) const {
  return {static_cast<int>(layers_[index].entries.size()), layers_[index].expert_bytes};
}

void ExpertResidency::advance(int layer, int tokens) {
  if (policy_ == Policy::lru || tokens <= 0) return;
  Layer& changed = layers_[layer];
  changed.weakest.reset();
  for (size_t part = 0; part < kDecays.size(); ++part) {
    const float decay = std::pow(kDecays[part], static_cast<float>(tokens));
    // As if each expert's tokens were spread evenly through the step.
    changed.token_score[part] = (1 - decay) * highest_score(part) / static_cast<float>(tokens);
    for (Entry& entry : changed.entries) {
      float& score = entry.rank.parts[part];
      score = score * decay < kLowestScore ? 0 : score * decay;
    }
  }
}

bool ExpertResidency::look_up(ExpertKey key, int tokens) {
  use(key, tokens);
  ++(contains(key) ? hits_ : misses_);
  return contains(key);
}

void ExpertResidency::count_miss(ExpertKey key, int tokens) {
  use(key, tokens);
  ++misses_;
}

void ExpertResidency::favour(ExpertKey key) {
  change(key).rank = {
      .parts = policy_ == Policy::frequency ? Score{highest_score(0), highest_score(1)} : Score(),
      .last_use = ++clock_};
}

bool ExpertResidency::insert(ExpertKey key, std::vector<ExpertKey>& evicted, Admit admit) {
  if (!contains(key)) {
    const int64_t room = allowed_bytes_ - layers_[key.layer].expert_bytes;
    if (protected_bytes_ > room) return false;
    if (admit == Admit::if_worthy && used_bytes_ > room &&
        entry(key).rank.score() < entry(find_weakest()).rank.score()) {
      return false;
    }
    evict_down_to(room, evicted);
    set_resident(key, true);
  }
  change(key).rank.last_use = ++clock_;
  return true;
}

bool ExpertResidency::erase(ExpertKey key) {
  if (is_protected(key)) return false;
  if (contains(key)) set_resident(key, false);
  return true;
}

void ExpertResidency::lease(ExpertKey key) { protect(key, entry(key).leases + 1, is_pinned(key)); }
void ExpertResidency::release(ExpertKey key) { protect(key, entry(key).leases - 1, is_pinned(key)); }
void ExpertResidency::set_pinned(ExpertKey key, bool pinned) { protect(key, entry(key).leases, pinned); }

bool ExpertResidency::resize(int64_t allowed_bytes, std::vector<ExpertKey>& evicted) {
  if (protected_bytes_ > allowed_bytes) return false;
  evict_down_to(allowed_bytes, evicted);
  allowed_bytes_ = allowed_bytes;
  return true;
}

void ExpertResidency::clear(std::vector<ExpertKey>& removed) {
  for (const ExpertKey key : residents()) {
    if (erase(key)) removed.push_back(key);
  }
  for (Layer& layer : layers_) {
    for (Entry& entry : layer.entries) entry.rank = {};
    layer.weakest.reset();
  }
}

std::vector<ExpertKey> ExpertResidency::residents() const {
  std::vector<ExpertKey> keys;
  for (ExpertKey key; key.layer < layers(); ++key.layer) {
    for (key.expert = 0; exists(key); ++key.expert) {
      if (contains(key)) keys.push_back(key);
    }
  }
  return keys;
}

ExpertCacheStats ExpertResidency::stats() const {
  ExpertCacheStats stats{.hits = hits_,
                         .misses = misses_,
                         .evictions = evictions_,
                         .used_bytes = used_bytes_,
                         .allowed_bytes = allowed_bytes_};
  for (const Layer& layer : layers_) {
    int resident = 0;
    for (const Entry& entry : layer.entries) {
      resident += entry.resident ? 1 : 0;
      stats.leased += entry.leases > 0 ? 1 : 0;
      stats.pinned += entry.pinned ? 1 : 0;
    }
    stats.resident += resident;
    stats.layer_bytes.push_back(resident * layer.expert_bytes);
  }
  return stats;
}

ExpertResidency::Entry& ExpertResidency::change(ExpertKey key) {
  layers_[key.layer].weakest.reset();
  return layers_[key.layer].entries[key.expert];
}

void ExpertResidency::use(ExpertKey key, int tokens) {
  Rank& rank = change(key).rank;
  rank.last_use = ++clock_;
  if (policy_ == Policy::lru) return;
  for (size_t part = 0; part < kDecays.size(); ++part)
    rank.parts[part] += layers_[key.layer].token_score[part] * static_cast<float>(tokens);
}

void ExpertResidency::protect(ExpertKey key, int leases, bool pinned) {
  Entry& changed = change(key);
  const int64_t bytes = layers_[key.layer].expert_bytes;
  if (changed.is_protected()) protected_bytes_ -= bytes;
  changed.leases = leases;
  changed.pinned = pinned;
  if (changed.is_protected()) protected_bytes_ += bytes;
}

void ExpertResidency::set_resident(ExpertKey key, bool resident) {
  change(key).resident = resident;
  used_bytes_ += (resident ? 1 : -1) * layers_[key.layer].expert_bytes;
}

ExpertKey ExpertResidency::find_weakest() {
  std::optional<ExpertKey> weakest;
  for (int index = 0; index < layers(); ++index) {
    Layer& layer = layers_[index];
    if (!layer.weakest) {
      int found = -1;
      for (int expert = 0; expert < std::ssize(layer.entries); ++expert) {
        const Entry& candidate = layer.entries[expert];
        if (!candidate.resident || candidate.is_protected()) continue;
        if (found < 0 || candidate.rank < layer.entries[found].rank) found = expert;
      }
      layer.weakest = found;
    }
    const ExpertKey key{index, *layer.weakest};
    if (key.expert >= 0 && (!weakest || entry(key).rank < entry(*weakest).rank)) weakest = key;
  }
  return weakest.value();
}

void ExpertResidency::evict_down_to(int64_t bytes, std::vector<ExpertKey>& evicted) {
  while (used_bytes_ > bytes) {
    evicted.push_back(find_weakest());
    set_resident(evicted.back(), false);
    ++evictions_;
  }
}

}  // namespace isotone
