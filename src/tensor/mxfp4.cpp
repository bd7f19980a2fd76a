#include "tensor/mxfp4.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "tensor/dtype.h"

namespace isotone {
namespace {

constexpr int kValues = info(DType::mxfp4).block_values;
constexpr int kLargestCode = 7;

struct Block {
  int exponent = 0;
  std::array<int, kValues> codes{};
  double squared_error = 0;
};

Block round_to_levels(std::span<const float> values, int exponent) {
  const double scale = std::ldexp(1.0, exponent - 128);
  Block block{.exponent = exponent};
  for (int i = 0; i < kValues; ++i) {
    const double magnitude = std::abs(values[i]);
    int code = 0;
    for (int below = 0; below < kLargestCode; ++below) {
      code += 2 * magnitude > scale * (kMxfp4Levels[below] + kMxfp4Levels[below + 1]) ? 1 : 0;
    }
    const double rounded = scale * kMxfp4Levels[code];
    const double error = rounded > std::numeric_limits<float>::max() ? rounded : rounded - magnitude;
    block.squared_error += error * error;
    block.codes[i] = values[i] < 0 ? code + 8 : code;
  }
  return block;
}

Block choose_block(std::span<const float> values) {
  float largest = 0;
  for (const float value : values) {
    if (!std::isfinite(value)) {
      Block infinite{.exponent = 255};
      infinite.codes.fill(kLargestCode);
      return infinite;
    }
    largest = std::max(largest, std::abs(value));
  }
  // The first exponent puts the largest value between levels 8 and 16, so it may be cut to 12.
  const int exponent = largest == 0 ? 0 : std::max(std::ilogb(largest) + 125, 0);
  const Block fine = round_to_levels(values, exponent);
  const Block coarse = round_to_levels(values, exponent + 1);
  return coarse.squared_error < fine.squared_error ? coarse : fine;
}

}  // namespace

void encode_mxfp4(std::span<const float> values, std::byte* bytes) {
  for (size_t first = 0; first < values.size(); first += kValues) {
    const Block block = choose_block(values.subspan(first, kValues));
    *bytes++ = static_cast<std::byte>(block.exponent);
    for (int i = 0; i < kValues / 2; ++i) {
      *bytes++ = static_cast<std::byte>(block.codes[i] | block.codes[i + kValues / 2] << 4);
    }
  }
}

}  // namespace isotone
