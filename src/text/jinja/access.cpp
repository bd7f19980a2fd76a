#include "text/jinja/access.h"

#include <algorithm>
#include <optional>

#include "base/fail.h"
#include "text/jinja/builtin.h"
#include "text/jinja/loop.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"
#include "text/jinja/strings.h"

namespace isotone::jinja {
namespace {

bool is_indexable(const Value& value) {
  return value.is(Type::text) || (value.is(Type::list) && value.list().kind() != List::Kind::view);
}

Value missing(const Value& object, const Value& key) {
  const bool plain = key.is(Type::text) || key.is_number();
  return Undefined{plain ? to_text(key) : Text(key.type_name()), object.type_name()};
}

std::optional<Value> entry(const Dict& dict, const Value& key) {
  const Value* found = is_hashable(key) ? dict.find(key) : nullptr;
  return found != nullptr ? std::optional(*found) : std::nullopt;
}

std::optional<Value> own_attribute(const Value& object, const Value& key) {
  if (object.is(Type::name_space)) return entry(object.attributes(), key);
  const std::string_view name = key.text().bytes();
  if (const Builtin* method = find_method(object, name)) return Function{method, object};
  if (object.is(Type::loop)) return object.loop().attribute(name);
  // The sandbox hides the methods that change a dict, and they in turn hide its items.
  if (object.is(Type::dict) &&
      (name == "pop" || name == "popitem" || name == "update" || name == "clear" || name == "setdefault")) {
    return missing(object, key);
  }
  return std::nullopt;
}

std::optional<Value> own_item(const Value& object, const Value& key) {
  if (object.is(Type::dict)) return entry(object.dict(), key);
  if (!is_indexable(object) || !key.is_integral()) return std::nullopt;
  const int64_t index = key.index();
  if (object.is(Type::text)) {
    const Text rest = object.text().part(offset_of(object.text(), index));
    const Text character = rest.part(0, offset_of(rest, 1));
    const bool before_start = index < 0 && rest.size() == object.text().size() &&
                              -index > static_cast<int64_t>(count_characters(rest));
    return character.empty() || before_start ? std::nullopt : std::optional<Value>(character);
  }
  const auto size = static_cast<int64_t>(object.list().size());
  if (index < -size || index >= size) return std::nullopt;
  return object.list()[index < 0 ? index + size : index];
}

List slice_list(const List& items, const Value& start, const Value& stop, int64_t step) {
  const auto size = static_cast<int64_t>(items.size());
  const int64_t lowest = step > 0 ? 0 : -1;
  const int64_t highest = lowest + size;
  const auto bound = [&](const Value& value, int64_t fallback) {
    if (value.is(Type::none)) return fallback;
    return std::clamp(value.index() + (value.index() < 0 ? size : 0), lowest, highest);
  };
  const int64_t first = bound(start, step > 0 ? lowest : highest);
  const int64_t last = bound(stop, step > 0 ? highest : lowest);
  return items.slice(first, step, range_size(first, last, step));
}

}  // namespace

Value get_attribute(const Value& object, const Value& name) {
  object.require_defined();
  if (std::optional<Value> found = own_attribute(object, name)) return std::move(*found);
  if (std::optional<Value> found = own_item(object, name)) return std::move(*found);
  return missing(object, name);
}

Value get_item(const Value& object, const Value& key) {
  object.require_defined();
  if (std::optional<Value> found = own_item(object, key)) return std::move(*found);
  if (!key.is(Type::text)) return missing(object, key);
  if (std::optional<Value> found = own_attribute(object, key)) return std::move(*found);
  return missing(object, key);
}

Value get_slice(const Value& object, const Value& start, const Value& stop, const Value& step) {
  if (!is_indexable(object)) object.fail_expecting("a string or a list to slice");
  const int64_t stride = step.is(Type::none) ? 1 : step.index();
  if (stride == 0) fail("the step of a slice cannot be zero");
  if (object.is(Type::list)) return slice_list(object.list(), start, stop, stride);
  if (stride == 1) return slice(object.text(), start, stop);
  return join(Text(), slice_list(characters(object.text()), start, stop, stride));
}

List iterate(const Value& value) {
  switch (value.type()) {
    case Type::list:
      return value.list();
    case Type::text:
      return characters(value.text().with_markup(false));
    case Type::generator: {
      List& rest = value.generator().rest;
      return std::exchange(rest, without_first(rest, rest.size()));
    }
    case Type::dict: {
      List keys;
      for (const Dict::Entry& item : value.dict()) keys.push(item.key);
      return keys;
    }
    case Type::undefined:
      return {};
    default:
      value.fail_expecting("something to iterate over");
  }
}

size_t length(const Value& value) {
  switch (value.type()) {
    case Type::list:
      return value.list().size();
    case Type::text:
      return count_characters(value.text());
    case Type::dict:
      return value.dict().size();
    case Type::loop:
      return value.loop().length();
    case Type::undefined:
      return 0;
    default:
      value.fail_expecting("something with a length");
  }
}

List pairs(const Dict& dict) {
  List result;
  for (const Dict::Entry& item : dict) result.push(List::of({item.key, item.value}, List::Kind::tuple));
  return result;
}

List without_first(const List& items, size_t count) {
  return items.slice(static_cast<int64_t>(count), 1, items.size() - count);
}

size_t range_size(int64_t start, int64_t stop, int64_t step) {
  const int64_t distance = step > 0 ? stop - start : start - stop;
  return distance > 0 ? (distance - 1) / std::abs(step) + 1 : 0;
}

}  // namespace isotone::jinja
