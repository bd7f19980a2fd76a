// The encoder of MXFP4, whose scales are powers of two.
#pragma once

#include <cstddef>
#include <span>

namespace isotone {

void encode_mxfp4(std::span<const float> values, std::byte* bytes);

}  // namespace isotone
