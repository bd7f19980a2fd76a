// Chooses the scales, offsets and codes that every block format is made of. How they are laid out
// in bytes is encode.cpp's business.
#pragma once

#include <array>
#include <cstdint>
#include <span>

namespace isotone {

// The most values in a block, and so in one call of quantise().
constexpr int kLargestBlock = 256;

// Whole numbers from `lowest` to `highest`.
struct Range {
  int lowest = 0;
  int highest = 0;
};

// The step sizes to try. Trial t stretches a group until it overshoots its levels by
// `first + t * step` levels: a longer reach clips the extremes and is finer for the rest.
struct Trials {
  int count = 0;
  float first = 0;
  float step = 0;
};

// A value is scale * level + offset, with one scale and offset for each `group` values. Levels that
// start at zero have an offset, and signed levels have none.
struct Scheme {
  int group = 32;
  Range levels;
  bool iq4 = false;  // only kIq4Levels exist
  // If given, a block is kLargestBlock values, a group's scale is one of these multiples of the
  // block's `scale`, and its offset is minus such a multiple of the block's `offset`.
  Range multiples;
  Trials trials;
};

struct Quantised {
  std::array<uint8_t, kLargestBlock> codes;  // a level's index, from the lowest
  std::array<uint16_t, 8> scale, offset;     // f16, for each block
  // For each group, counted from the lowest multiple.
  std::array<uint8_t, 16> scale_codes, offset_codes;
};

// `values` is whole blocks, at most kLargestBlock values in all. A block that holds a value which
// is not finite, or too large for an f16 scale, gets NaN as its scale.
void quantise(const Scheme& scheme, std::span<const float> values, Quantised& result);

}  // namespace isotone
