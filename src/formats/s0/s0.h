// Reads HoloRunner S0 checkpoints: the trainer's ckpt.pt, or an export to JSON.
#pragma once

#include <string>
#include <string_view>

#include "formats/checkpoint.h"

namespace isotone {

// Reads every weight, and throws on one that is not finite.
Checkpoint read_s0(const std::string& path);

// The rest is for the readers of the two forms, which fill in the tensors and the metadata.
Checkpoint read_s0_json(const std::string& path);

// The causal masks are saved with the weights, and hold infinities.
constexpr bool is_s0_mask(std::string_view name) { return name.ends_with(".mask"); }

}  // namespace isotone
