// What the moe.cache settings ask of a model's experts.
#pragma once

#include <memory>
#include <vector>

#include "cache/expert_residency.h"
#include "config/settings.h"
#include "engine/warn.h"
#include "program/executor.h"

namespace isotone {

ExpertPolicy expert_policy_of(const Settings& settings);

// Each once. Throws for an entry of the wrong form, or one that the program lacks. None if it has no experts.
std::vector<ExpertKey> pinned_experts(const Settings& settings, const Program& program);

// Made from a program before a backend takes it, so that a wrong setting is refused before loading.
class ExpertSetup {
 public:
  ExpertSetup(const Program& program, const Settings& settings, const Warn& warn);

  // Pins the experts. Gives a stand-in for the cache if the executor has experts and keeps them all.
  std::shared_ptr<ExpertControl> apply(Executor& executor) const;

 private:
  std::vector<ExpertLayer> layers_;
  std::vector<ExpertKey> pinned_;
};

}  // namespace isotone
