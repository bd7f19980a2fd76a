// A dense feed-forward: its settings, and its operations.
#pragma once

#include "model/builder.h"
#include "model/family.h"

namespace isotone {

FeedForwardSpec read_feed_forward(const LayerSettings& layer, const ModelSpec& model);

ValueId lower_branch(Builder& builder, const FeedForwardSpec& dense, ValueId input);

}  // namespace isotone
