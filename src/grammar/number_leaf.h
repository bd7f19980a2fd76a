// JSON numbers within limits. The arithmetic is decimal and exact, so 0.07 is a multiple of 0.01.
#pragma once

#include <limits>
#include <vector>

#include "grammar/leaf.h"

namespace isotone::grammar {

// It holds every double and every 64-bit integer. A fraction stands for its shortest decimal form.
using Number = long double;

struct NumberLimits {
  struct Bound {
    Number value = 0;
    bool exclusive = false;
  };
  Bound low{-std::numeric_limits<Number>::infinity()};
  Bound high{std::numeric_limits<Number>::infinity()};
  std::vector<Number> divisors;
  std::vector<Number> non_divisors;
  std::vector<Number> excluded;

  bool allows(Number value) const;
  size_t size() const { return divisors.size() + non_divisors.size() + excluded.size(); }
};

// Null if no number within the limits can be written.
LeafPointer number_leaf(const NumberLimits& limits);

}  // namespace isotone::grammar
