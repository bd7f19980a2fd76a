#include <algorithm>
#include <compare>
#include <numeric>

#include "base/fail.h"
#include "text/jinja/access.h"
#include "text/jinja/operators.h"
#include "text/jinja/strings.h"

namespace isotone::jinja {
namespace {

std::partial_ordering order_numbers(const Value& left, const Value& right) {
  if (left.is_integral() && right.is_integral()) return left.integer() <=> right.integer();
  return left.real() <=> right.real();
}

// The position of the first difference, or the length of the shorter list.
size_t common_prefix(const List& left, const List& right) {
  const Budget::Level level;
  size_t at = 0;
  while (at < std::min(left.size(), right.size()) && equal(left[at], right[at])) ++at;
  return at;
}

bool equal_dicts(const Dict& left, const Dict& right) {
  const Budget::Level level;
  return left.size() == right.size() && std::all_of(left.begin(), left.end(), [&](const Dict::Entry& entry) {
           const Value* other = right.find(entry.key);
           return other != nullptr && equal(entry.value, *other);
         });
}

std::partial_ordering order(const Value& left, const Value& right) {
  const Budget::Level level;
  if (left.is_number() && right.is_number()) return order_numbers(left, right);
  if (left.is(Type::text) && right.is(Type::text)) {
    Budget::scan(std::min(left.text().size(), right.text().size()) / 8);
    return left.text().bytes() <=> right.text().bytes();
  }
  if (left.is(Type::list) && right.is(Type::list) && left.list().kind() == right.list().kind()) {
    const size_t at = common_prefix(left.list(), right.list());
    if (at == left.list().size() || at == right.list().size())
      return left.list().size() <=> right.list().size();
    return order(left.list()[at], right.list()[at]);
  }
  left.require_defined();
  right.require_defined();
  fail("cannot order {} and {}", left.type_name(), right.type_name());
}

bool contains(const Value& container, const Value& wanted) {
  if (container.is(Type::text))
    return find(container.text().bytes(), wanted.text().bytes()) != Text::kNowhere;
  if (container.is(Type::dict)) return container.dict().find(wanted) != nullptr;
  const List items = iterate(container);
  for (size_t at = 0; at < items.size(); ++at) {
    Budget::step();
    if (!equal(items[at], wanted)) continue;
    if (container.is(Type::generator)) container.generator().rest = without_first(items, at + 1);
    return true;
  }
  return false;
}

}  // namespace

bool equal(const Value& left, const Value& right) {
  Budget::scan(2);
  if (left.type() != right.type()) {
    return left.is_number() && right.is_number() && std::is_eq(order_numbers(left, right));
  }
  switch (left.type()) {
    case Type::text:
      if (left.text().size() != right.text().size()) return false;
      Budget::scan(left.text().size() / 8);
      return left.text().bytes() == right.text().bytes();
    case Type::list:
      return left.list().kind() == right.list().kind() && left.list().size() == right.list().size() &&
             common_prefix(left.list(), right.list()) == left.list().size();
    case Type::dict:
      return identical(left, right) || equal_dicts(left.dict(), right.dict());
    case Type::undefined:
      return true;
    default:
      return identical(left, right);
  }
}

bool identical(const Value& left, const Value& right) {
  if (left.type() != right.type()) return false;
  switch (left.type()) {
    case Type::none:
      return true;
    case Type::undefined:
      return false;
    case Type::boolean:
    case Type::integer:
    case Type::real:
      return std::is_eq(order_numbers(left, right));
    case Type::text:
      return equal(left, right);
    case Type::list:
      return left.list().is_same(right.list());
    case Type::dict:
      return &left.dict() == &right.dict();
    case Type::name_space:
      return &left.attributes() == &right.attributes();
    case Type::generator:
      return &left.generator() == &right.generator();
    case Type::loop:
      return &left.loop() == &right.loop();
    case Type::function:
      return &left.function() == &right.function();
    case Type::macro:
      break;
  }
  return &left.macro() == &right.macro();
}

bool compare(Comparison comparison, const Value& left, const Value& right) {
  switch (comparison) {
    case Comparison::equal:
      return equal(left, right);
    case Comparison::not_equal:
      return !equal(left, right);
    case Comparison::less:
      return std::is_lt(order(left, right));
    case Comparison::less_equal:
      return std::is_lteq(order(left, right));
    case Comparison::greater:
      return std::is_gt(order(left, right));
    case Comparison::greater_equal:
      return std::is_gteq(order(left, right));
    case Comparison::in:
      return contains(right, left);
    case Comparison::not_in:
      break;
  }
  return !contains(right, left);
}

bool is_hashable(const Value& value) {
  if (!value.is(Type::list)) return !value.is(Type::dict);
  if (value.list().kind() != List::Kind::tuple) return false;
  const Budget::Level level;
  bool hashable = true;
  for (const Value item : value.list()) hashable = hashable && is_hashable(item);
  return hashable;
}

size_t hash(const Value& value) {
  if (value.is(Type::text)) {
    Budget::scan(value.text().size() / 4);
    return std::hash<std::string_view>()(value.text().bytes());
  }
  if (value.is_number()) return std::hash<double>()(value.real());
  size_t combined = 0;
  if (value.is(Type::list)) {
    for (const Value item : value.list()) combined = combined * 31 + hash(item);
  }
  return combined;
}

List sorted(const List& items, const List& keys, bool descending) {
  std::vector<size_t> positions(items.size());
  std::iota(positions.begin(), positions.end(), size_t{0});
  std::stable_sort(positions.begin(), positions.end(), [&](size_t first, size_t second) {
    return compare(descending ? Comparison::greater : Comparison::less, keys[first], keys[second]);
  });
  List result;
  for (const size_t position : positions) result.push(items[position]);
  return result;
}

}  // namespace isotone::jinja
