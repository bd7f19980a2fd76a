#include <cstring>

#include "base/fail.h"
#include "tensor/codec.h"
#include "tensor/half.h"

namespace isotone {

void encode(DType type, std::span<const float> values, std::byte* bytes) {
  if (is_quantised(type)) fail("cannot convert weights to {}", info(type).name);
  if (type == DType::f32) {
    std::memcpy(bytes, values.data(), values.size_bytes());
    return;
  }
  for (const float value : values) {
    const uint16_t half = type == DType::f16 ? f32_to_f16(value) : f32_to_bf16(value);
    std::memcpy(bytes, &half, sizeof(half));
    bytes += sizeof(half);
  }
}

}  // namespace isotone
