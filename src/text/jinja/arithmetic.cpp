#include <array>
#include <cmath>

#include "base/fail.h"
#include "text/jinja/format.h"
#include "text/jinja/numbers.h"
#include "text/jinja/operators.h"
#include "text/jinja/strings.h"

namespace isotone::jinja {
namespace {

Integer product(Integer left, Integer right) {
  check_integer_size(static_cast<double>(left) * static_cast<double>(right));
  return left * right;
}

Integer power(Integer base, Integer exponent) {
  Integer result = 1;
  for (; exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1) result = product(result, base);
    if (exponent > 1) base = product(base, base);
  }
  return result;
}

// Python's remainder takes the sign of the divisor.
template <class Number>
Number floored(Number remainder, Number divisor) {
  return remainder != 0 && (remainder < 0) != (divisor < 0) ? remainder + divisor : remainder;
}

double floored_remainder(double left, double right) {
  count_exact_arithmetic(left);
  count_exact_arithmetic(right);
  return floored(std::fmod(left, right), right);
}

double on_reals(Arithmetic operation, double left, double right) {
  switch (operation) {
    case Arithmetic::add:
      return left + right;
    case Arithmetic::subtract:
      return left - right;
    case Arithmetic::multiply:
      return left * right;
    case Arithmetic::divide:
      return left / right;
    case Arithmetic::floor_divide:
      return std::round((left - floored_remainder(left, right)) / right);
    case Arithmetic::modulo:
      return std::copysign(floored_remainder(left, right), right);
    case Arithmetic::power:
      break;
  }
  const double result = std::pow(left, right);
  if (!std::isfinite(result)) fail("{} ** {} has no finite real value", left, right);
  return result;
}

Value on_integers(Arithmetic operation, Integer left, Integer right) {
  switch (operation) {
    case Arithmetic::add:
    case Arithmetic::subtract: {
      const Integer sum = operation == Arithmetic::add ? left + right : left - right;
      check_integer_size(static_cast<double>(sum));
      return sum;
    }
    case Arithmetic::multiply:
      return product(left, right);
    case Arithmetic::floor_divide:
      return (left - floored(left % right, right)) / right;
    case Arithmetic::modulo:
      return floored(left % right, right);
    case Arithmetic::power:
      if (right >= 0) return power(left, right);
      break;
    case Arithmetic::divide:
      break;
  }
  return on_reals(operation, static_cast<double>(left), static_cast<double>(right));
}

Value on_numbers(Arithmetic operation, const Value& left, const Value& right) {
  const bool divides = operation == Arithmetic::divide || operation == Arithmetic::floor_divide ||
                       operation == Arithmetic::modulo;
  if (divides && !right.is_true()) fail("division by zero");
  if (left.is_integral() && right.is_integral())
    return on_integers(operation, left.integer(), right.integer());
  return on_reals(operation, left.real(), right.real());
}

bool is_list_or_tuple(const Value& value) {
  return value.is(Type::list) &&
         (value.list().kind() == List::Kind::list || value.list().kind() == List::Kind::tuple);
}

Text add_texts(const Text& left, const Text& right) {
  const bool markup = left.is_markup() || right.is_markup();
  Text result = markup ? escape_html(left) : left;
  result.append(markup ? escape_html(right) : right);
  return result;
}

List add_lists(List left, const List& right) {
  for (Value item : right) left.push(std::move(item));
  return left;
}

Value repeat_sequence(const Value& sequence, int64_t count) {
  if (sequence.is(Type::text)) return repeat(sequence.text(), count);
  List result = List().as(sequence.list().kind());
  for (; count > 0 && sequence.is_true(); --count) result = add_lists(std::move(result), sequence.list());
  return result;
}

}  // namespace

Value calculate(Arithmetic operation, const Value& left, const Value& right) {
  if (left.is_number() && right.is_number()) return on_numbers(operation, left, right);
  if (operation == Arithmetic::add) {
    if (left.is(Type::text) && right.is(Type::text)) return add_texts(left.text(), right.text());
    if (is_list_or_tuple(left) && right.is(Type::list) && left.list().kind() == right.list().kind()) {
      return add_lists(left.list(), right.list());
    }
  } else if (operation == Arithmetic::multiply && (left.is_integral() || right.is_integral())) {
    const Value& sequence = left.is_integral() ? right : left;
    const Value& count = left.is_integral() ? left : right;
    if (sequence.is(Type::text) || is_list_or_tuple(sequence))
      return repeat_sequence(sequence, count.index());
  } else if (operation == Arithmetic::modulo && left.is(Type::text)) {
    return format_percent(left.text(), right);
  }
  left.require_defined();
  right.require_defined();
  static constexpr std::array kSymbols{"+", "-", "*", "/", "//", "%", "**"};
  fail("cannot compute {} {} {}", left.type_name(), kSymbols[static_cast<size_t>(operation)],
       right.type_name());
}

Value negate(const Value& value) {
  return value.is_integral() ? Value(-value.integer()) : Value(-value.real());
}

}  // namespace isotone::jinja
