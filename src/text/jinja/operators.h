// Python's operators. Each throws on operands that Python refuses.
#pragma once

#include <cstddef>

#include "text/jinja/value.h"

namespace isotone::jinja {

enum class Arithmetic { add, subtract, multiply, divide, floor_divide, modulo, power };
enum class Comparison { equal, not_equal, less, less_equal, greater, greater_equal, in, not_in };

Value calculate(Arithmetic operation, const Value& left, const Value& right);
Value negate(const Value& value);

bool compare(Comparison comparison, const Value& left, const Value& right);
bool equal(const Value& left, const Value& right);
// Python's `is`.
bool identical(const Value& left, const Value& right);

bool is_hashable(const Value& value);
size_t hash(const Value& value);

// `items` in the stable order of `keys`, which has as many.
List sorted(const List& items, const List& keys, bool descending);

}  // namespace isotone::jinja
