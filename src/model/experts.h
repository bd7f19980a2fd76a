// A mixture of experts in place of the feed-forward: its settings, and its operations.
#pragma once

#include "model/builder.h"
#include "model/family.h"

namespace isotone {

bool has_experts(const LayerSettings& layer);
ExpertsSpec read_experts(const LayerSettings& layer, const ModelSpec& model);

ValueId lower_branch(Builder& builder, const ExpertsSpec& spec, ValueId input);

}  // namespace isotone
