// The frequencies of a rotary encoding.
#pragma once

#include "model/spec.h"

namespace isotone {

// Rounds to f32 at each step where Transformers does: an error in a frequency grows with the position.
Rotary make_rotary(const RotarySpec& spec);

}  // namespace isotone
