// Writes f32 tensors in the safetensors format.
#pragma once

#include <string>

#include "isotone/adapter.h"

namespace isotone {

// The whole file. Its metadata has PyTorch's mark and this writer's version.
std::string safetensors_bytes(const NamedTensors& tensors);

}  // namespace isotone
