// Exact decimal arithmetic, in units of 10^-15.
#pragma once

#include <array>

#include "grammar/number_leaf.h"

namespace isotone::grammar {

__extension__ using Fixed = __int128;

constexpr int kDecimals = 15;

constexpr std::array<Fixed, 37> kPowersOfTen = [] {
  std::array<Fixed, 37> powers{1};
  for (size_t index = 1; index < powers.size(); ++index) powers[index] = 10 * powers[index - 1];
  return powers;
}();

constexpr Fixed kOne = kPowersOfTen[kDecimals];
// Results stop here, beyond every number that is written.
constexpr Fixed kHuge = kPowersOfTen.back();

Fixed rounded_down(Number value);
inline Fixed rounded_up(Number value) { return -rounded_down(-value); }

// The least multiple of a positive number that is a whole number of units.
Fixed least_multiple(Number divisor);
Fixed least_common_multiple(Fixed left, Fixed right);

bool is_multiple(Number value, Number divisor);

}  // namespace isotone::grammar
