// An attention mixer: its settings, and its operations.
#pragma once

#include "model/builder.h"
#include "model/family.h"

namespace isotone {

// `model` holds the layers before this one.
AttentionSpec read_attention(const LayerSettings& layer, const ModelSpec& model);

ValueId lower_branch(Builder& builder, const AttentionSpec& attention, ValueId input);

}  // namespace isotone
