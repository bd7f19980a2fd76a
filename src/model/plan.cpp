#include "model/plan.h"

#include <algorithm>

namespace isotone {

LayerPlan usual_plan(const BlockNorms& norms) {
  using enum PlanStep::Kind;
  const PlanStep save{.kind = copy, .target = "residual"};
  const PlanStep add_residual{.kind = add, .addend = "residual"};
  LayerPlan plan;
  const auto norm_if = [&](bool wanted, const char* part) {
    if (wanted) plan.push_back({.kind = norm, .norm = part});
  };

  plan.push_back(save);
  plan.push_back({.kind = mixer, .norm = norms.after_residual ? "" : "attention_norm"});
  norm_if(norms.post_attention, "post_attention_norm");
  plan.push_back(add_residual);
  norm_if(norms.after_residual, "attention_norm");

  plan.push_back(save);
  norm_if(norms.pre_feed_forward && !norms.after_residual, "feed_forward_norm");
  plan.push_back({.kind = feed_forward});
  norm_if(norms.post_feed_forward, "post_feed_forward_norm");
  plan.push_back(add_residual);
  norm_if(norms.pre_feed_forward && norms.after_residual, "feed_forward_norm");
  return plan;
}

bool has_step(std::span<const PlanStep> steps, PlanStep::Kind kind) {
  return std::any_of(steps.begin(), steps.end(), [&](const PlanStep& step) { return step.kind == kind; });
}

}  // namespace isotone
