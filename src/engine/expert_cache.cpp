#include "isotone/expert_cache.h"

#include "base/fail.h"
#include "engine/model_state.h"
#include "program/expert_control.h"

namespace isotone {
namespace {

Engine& engine_of(const Model& model) { return ModelAccess::state(model)->engine(); }
ExpertControl& control_of(const Model& model) { return *engine_of(model).experts(); }

ExpertKey key_of(ExpertId id) { return {id.layer, id.expert}; }

std::vector<ExpertKey> keys_of(const std::vector<ExpertId>& ids) {
  std::vector<ExpertKey> keys;
  keys.reserve(ids.size());
  for (const ExpertId id : ids) keys.push_back(key_of(id));
  return keys;
}

template <class Work>
void change(const Model& model, const Work& work) {
  engine_of(model).pause_for([&] { work(control_of(model)); });
}

void require_cache(const Model& model) {
  if (engine_of(model).has_expert_cache()) return;
  fail_usage("all of this model's experts are resident for good; load it with moe.cache.maxBytes set");
}

struct Hold {
  Hold(Model owner, ExpertKey held) : model(std::move(owner)), key(held) {}
  ~Hold() {
    if (is_leased) control_of(model).release(key);
  }
  Hold(const Hold&) = delete;
  Hold& operator=(const Hold&) = delete;

  Model model;
  ExpertKey key;
  bool is_leased = false;
};

}  // namespace

ExpertCache::ExpertCache(Model model) : model_(std::move(model)) {
  if (engine_of(model_).experts() == nullptr)
    fail_usage("this {} model has no experts", model_.info().family);
}

bool ExpertCache::loads_on_demand() const { return engine_of(model_).has_expert_cache(); }

std::vector<int> ExpertCache::layers() const {
  std::vector<int> counts;
  for (const ExpertLayer& layer : control_of(model_).layers()) counts.push_back(layer.experts);
  return counts;
}

ExpertCacheStats ExpertCache::stats() const { return control_of(model_).stats(); }

std::vector<ExpertId> ExpertCache::residents() const {
  std::vector<ExpertId> ids;
  for (const ExpertKey key : control_of(model_).residents()) ids.push_back({key.layer, key.expert});
  return ids;
}

bool ExpertCache::contains(ExpertId id) const { return control_of(model_).contains(key_of(id)); }

std::optional<ExpertCache::Lease> ExpertCache::look_up(ExpertId id) const {
  const auto hold = std::make_shared<Hold>(model_, key_of(id));
  change(model_, [&](ExpertControl& control) { hold->is_leased = control.look_up(hold->key); });
  if (!hold->is_leased) return std::nullopt;
  return Lease(hold);
}

void ExpertCache::insert(ExpertId id) const {
  change(model_, [&](ExpertControl& control) { control.insert(key_of(id)); });
}

void ExpertCache::prefetch(const std::vector<ExpertId>& ids) const {
  change(model_, [&](ExpertControl& control) { control.prefetch(keys_of(ids)); });
}

void ExpertCache::pin(const std::vector<ExpertId>& ids) const {
  change(model_, [&](ExpertControl& control) { control.pin(keys_of(ids)); });
}

void ExpertCache::unpin(const std::vector<ExpertId>& ids) const {
  change(model_, [&](ExpertControl& control) { control.unpin(keys_of(ids)); });
}

void ExpertCache::resize(int64_t bytes) const {
  require_cache(model_);
  change(model_, [&](ExpertControl& control) { control.resize(bytes); });
}

void ExpertCache::clear() const {
  require_cache(model_);
  change(model_, [](ExpertControl& control) { control.clear(); });
}

}  // namespace isotone
