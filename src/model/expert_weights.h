// Gives each expert its own matrices, however the checkpoint stores them: one by one or stacked, with
// gate and up apart or in one tensor, transposed, or as MXFP4. Nothing is copied but the biases.
#pragma once

#include <vector>

#include "model/builder.h"

namespace isotone {

// For the builder's current layer.
std::vector<Expert> add_expert_weights(Builder& builder, const ExpertsSpec& spec);

}  // namespace isotone
