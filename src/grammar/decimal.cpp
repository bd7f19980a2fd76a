#include "grammar/decimal.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <utility>

namespace isotone::grammar {
namespace {

// digits * 10^exponent
struct Decimal {
  Fixed digits = 0;
  int exponent = 0;
};

Decimal magnitude_of(Number value) {
  value = std::fabs(value);
  if (value < 1e20L && value == std::floor(value)) return {static_cast<Fixed>(value), 0};
  char text[32];
  const char* end =
      std::to_chars(text, text + sizeof text, static_cast<double>(value), std::chars_format::scientific).ptr;
  Decimal result{.exponent = 1};
  const char* at = text;
  for (; *at != 'e'; ++at) {
    if (*at != '.') result = {result.digits * 10 + (*at - '0'), result.exponent - 1};
  }
  int exponent = 0;
  std::from_chars(at + (at[1] == '+' ? 2 : 1), end, exponent);
  result.exponent += exponent;
  return result;
}

Fixed scaled_up(Fixed digits, int exponent) {
  for (; exponent > 0 && digits < kHuge; --exponent) digits *= 10;
  return std::min(digits, kHuge);
}

Fixed greatest_common_divisor(Fixed left, Fixed right) {
  while (right != 0) left = std::exchange(right, left % right);
  return left;
}

}  // namespace

Fixed rounded_down(Number value) {
  if (std::isinf(value)) return value < 0 ? -kHuge : kHuge;
  const Decimal decimal = magnitude_of(value);
  const Fixed numerator = scaled_up(decimal.digits, decimal.exponent + kDecimals);
  const Fixed denominator = scaled_up(1, -decimal.exponent - kDecimals);
  return value < 0 ? -((numerator + denominator - 1) / denominator) : numerator / denominator;
}

Fixed least_multiple(Number divisor) {
  Decimal decimal = magnitude_of(divisor);
  for (; decimal.exponent < -kDecimals; ++decimal.exponent) {
    decimal.digits /= greatest_common_divisor(decimal.digits, 10);
  }
  return scaled_up(decimal.digits, decimal.exponent + kDecimals);
}

Fixed least_common_multiple(Fixed left, Fixed right) {
  left /= greatest_common_divisor(left, right);
  return left > kHuge / right ? kHuge : left * right;
}

bool is_multiple(Number value, Number divisor) {
  const Decimal above = magnitude_of(value);
  const Decimal below = magnitude_of(divisor);
  const Fixed modulus = scaled_up(below.digits, below.exponent - above.exponent);
  Fixed rest = above.digits % modulus;
  for (int exponent = below.exponent; exponent < above.exponent; ++exponent) rest = rest * 10 % modulus;
  return rest == 0;
}

}  // namespace isotone::grammar
