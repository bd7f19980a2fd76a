// Per-layer embeddings: each layer gets a narrow input of its own, made from the token alone.
#pragma once

#include "model/builder.h"

namespace isotone {

// Every layer's input, side by side.
ValueId embed_layer_inputs(Builder& builder, const LayerInputSpec& spec, ValueId embedding,
                           int64_t vocabulary);

// Adds the current layer's share of `inputs` to the state.
ValueId add_layer_input(Builder& builder, const LayerInputSpec& spec, ValueId inputs, ValueId state);

}  // namespace isotone
