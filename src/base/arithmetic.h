// Size arithmetic. Sizes that come from a file go through the checked forms.
#pragma once

#include <cstdint>
#include <string_view>

namespace isotone {

// Both throw, naming `what`, when an operand is negative or the result does not fit.
int64_t checked_multiply(int64_t a, int64_t b, std::string_view what);
int64_t checked_add(int64_t a, int64_t b, std::string_view what);

template <class Int>
constexpr Int divide_up(Int value, Int divisor) {
  return (value + divisor - 1) / divisor;
}

template <class Int>
constexpr Int round_up(Int value, Int multiple) {
  return divide_up(value, multiple) * multiple;
}

}  // namespace isotone
