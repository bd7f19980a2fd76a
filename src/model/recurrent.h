// The mixers that carry a state of fixed size in place of keys and values: their settings, and their
// operations.
#pragma once

#include "model/builder.h"
#include "model/family.h"

namespace isotone {

DeltaNetSpec read_delta_net(const LayerSettings& layer);
ConvolutionSpec read_convolution(const LayerSettings& layer);

ValueId lower_branch(Builder& builder, const DeltaNetSpec& net, ValueId input);
ValueId lower_branch(Builder& builder, const ConvolutionSpec& convolution, ValueId input);

}  // namespace isotone
