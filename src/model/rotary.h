// A rotary encoding: its settings, and its frequencies.
#pragma once

#include "model/family.h"
#include "model/spec.h"

namespace isotone {

// Unset for a layer that has none.
std::optional<RotarySpec> read_rotary(const LayerSettings& layer, const ModelSpec& model, int head_dim);

// Rounds to f32 at each step where Transformers does: an error in a frequency grows with the position.
Rotary make_rotary(const RotarySpec& spec);

}  // namespace isotone
