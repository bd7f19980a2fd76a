// A layer's plan: the order of its norms, its mixer, its feed-forward and its residual additions.
// Steps pass values through named slots. A layer starts with only "state", and ends with it.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "tensor/dtype.h"

namespace isotone {

struct PlanStep {
  enum class Kind { copy, norm, mixer, feed_forward, add, cast };

  Kind kind = Kind::copy;
  std::string source = "state";
  std::string target = "state";
  std::string addend;  // the other slot that `add` reads
  std::string norm;    // the part of a `norm`, or of the norm that a `mixer` applies first, if any
  DType type = DType::f32;
};

using LayerPlan = std::vector<PlanStep>;

// Which norms a family's block has.
struct BlockNorms {
  bool after_residual = false;  // each norm follows its residual addition, and none precedes a branch
  bool post_attention = false;
  bool pre_feed_forward = true;
  bool post_feed_forward = false;
};

LayerPlan usual_plan(const BlockNorms& norms);

bool has_step(std::span<const PlanStep> steps, PlanStep::Kind kind);

}  // namespace isotone
