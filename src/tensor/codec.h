// Conversion between f32 and every element type. `values` is a whole number of blocks, and the
// bytes need no alignment.
#pragma once

#include <cstddef>
#include <span>

#include "tensor/dtype.h"

namespace isotone {

void decode(DType type, const std::byte* bytes, std::span<float> values);

// Lossy for every type but f32. Each block's bytes depend only on that block's values, and are the
// same on every machine. A quantised block decodes to NaN throughout if one of its values is not
// finite or is too large for the format, which no magnitude up to 30,000 is. MXFP4 has no NaN:
// its block decodes to infinity instead.
void encode(DType type, std::span<const float> values, std::byte* bytes);

}  // namespace isotone
