// Which experts a row goes to.
#pragma once

#include <span>

#include "program/operation.h"

namespace isotone {

struct ExpertChoice {
  int expert = 0;
  float weight = 0;
};

// Fills routing.active choices, in order of expert. `selection_bias` and `expert_scales` are the
// routing's vectors, or null. `scratch` holds twice as many floats as `logits`. NaN logits give NaN weights.
void route(const Routing& routing, std::span<const float> logits, const float* selection_bias,
           const float* expert_scales, float* scratch, ExpertChoice* choices);

}  // namespace isotone
