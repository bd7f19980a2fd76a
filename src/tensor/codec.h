// Conversion between f32 and every element type. `values` is a whole number of blocks, and the
// bytes need no alignment.
#pragma once

#include <cstddef>
#include <span>

#include "tensor/dtype.h"

namespace isotone {

void decode(DType type, const std::byte* bytes, std::span<float> values);

// Lossy for every type but f32. Each block's bytes depend only on that block's values.
void encode(DType type, std::span<const float> values, std::byte* bytes);

}  // namespace isotone
