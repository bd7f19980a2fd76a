// Turns one layer's plan into operations.
#pragma once

#include "model/builder.h"

namespace isotone {

// For the builder's current layer. `has_last_mixer` says that no later layer has one.
ValueId lower_layer(Builder& builder, const LayerSpec& layer, ValueId state, bool has_last_mixer);

}  // namespace isotone
