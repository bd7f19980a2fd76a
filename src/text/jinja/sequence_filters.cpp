// The filters that look at the items of their input.
#include <algorithm>
#include <array>

#include "base/fail.h"
#include "text/jinja/access.h"
#include "text/jinja/builtin.h"
#include "text/jinja/numbers.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"
#include "text/jinja/strings.h"

namespace isotone::jinja {
namespace {

// The part of each item at a path such as "function.name". None is the item itself.
List pluck(const List& items, const Value& path, const Value& fallback = {}) {
  if (path.is(Type::none)) return items;
  List keys;
  if (path.is(Type::text)) {
    for (const Value word : split(path.text(), Text("."), -1, Side::left))
      keys.push(key_from_text(word.text()));
  } else {
    keys.push(path);
  }
  List parts;
  for (Value item : items) {
    for (const Value key : keys) {
      item = get_item(item, key);
      if (item.is(Type::undefined) && !fallback.is(Type::none)) item = fallback;
    }
    parts.push(std::move(item));
  }
  return parts;
}

List sort_keys(const List& items, const Value& path, const Value& case_sensitive) {
  List keys;
  for (const Value key : pluck(items, path)) {
    const bool folds = key.is(Type::text) && !case_sensitive.is_true();
    keys.push(folds ? change_case(key.text(), Case::lower, Case::lower) : key);
  }
  return keys;
}

// What is left for the filter or test that is named among the first `count` arguments.
Arguments arguments_after(const Arguments& arguments, size_t count) {
  Arguments rest{.positional = without_first(arguments.positional, count)};
  for (const Dict::Entry& entry : arguments.named) rest.named.set(entry.key, entry.value);
  return rest;
}

Value mapped(const Value& self, const Arguments& arguments) {
  if (!self.is_true()) return Generator{};
  if (const Value* path = arguments.named.find(Text("attribute")); path != nullptr && !arguments.has(0)) {
    const Value* fallback = arguments.named.find(Text("default"));
    return Generator{pluck(iterate(self), *path, fallback != nullptr ? *fallback : Value())};
  }
  const Text name = arguments[0].text();
  const Builtin* filter = find_filter(name.bytes());
  if (filter == nullptr) fail("there is no filter named '{}'", name.bytes());
  const Arguments rest = arguments_after(arguments, 1);
  List results;
  for (const Value item : iterate(self)) results.push(call_builtin(*filter, item, rest));
  return Generator{results};
}

Value choose(const Value& self, const Arguments& arguments, size_t name_at, bool wanted) {
  if (!self.is_true()) return Generator{};
  if (arguments.positional.size() < name_at) fail("selectattr and rejectattr need the name of an attribute");
  const Builtin* test = nullptr;
  if (arguments.has(name_at)) {
    test = find_test(arguments[name_at].text().bytes());
    if (test == nullptr) fail("there is no test named '{}'", arguments[name_at].text().bytes());
  }
  const Arguments rest = arguments_after(arguments, std::min(name_at + 1, arguments.positional.size()));
  const List items = iterate(self);
  List chosen;
  size_t at = 0;
  for (const Value part : pluck(items, name_at > 0 ? arguments[0] : Value())) {
    if ((test != nullptr ? call_builtin(*test, part, rest) : part).is_true() == wanted)
      chosen.push(items[at]);
    ++at;
  }
  return Generator{chosen};
}

template <bool wanted>
Value by_item(const Value& self, const Arguments& arguments) {
  return choose(self, arguments, 0, wanted);
}

template <bool wanted>
Value by_attribute(const Value& self, const Arguments& arguments) {
  return choose(self, arguments, 1, wanted);
}

Value no_item(const char* which) { return Undefined{Text(which), "empty sequence"}; }

Value first(const Value& self, const Arguments&) {
  const List items = iterate(self.is(Type::text) ? get_slice(self, {}, Integer{1}, {}) : self);
  if (items.empty()) return no_item("first item");
  if (self.is(Type::generator)) self.generator().rest = without_first(items, 1);
  return items[0];
}

Value last(const Value& self, const Arguments&) {
  if (self.is(Type::generator)) self.fail_expecting("a sequence");
  const List items = iterate(self.is(Type::text) ? get_slice(self, Integer{-1}, {}, {}) : self);
  return items.empty() ? no_item("last item") : items[items.size() - 1];
}

Value count_filter(const Value& self, const Arguments&) { return Integer{length(self)}; }

Value as_list(const Value& self, const Arguments&) { return iterate(self).as(List::Kind::list); }

Value dict_items(const Value& self, const Arguments&) {
  return Generator{self.is(Type::undefined) ? List() : pairs(self.dict())};
}

Value joined_filter(const Value& self, const Arguments& arguments) {
  List texts;
  for (const Value item : pluck(iterate(self), arguments[1])) texts.push(to_text(item));
  return join(to_text(arguments.get(0, Text())), texts);
}

Value reversed(const Value& self, const Arguments&) {
  if (self.is(Type::text)) return get_slice(self, {}, {}, Integer{-1});
  const List items = iterate(self).reversed().as(List::Kind::list);
  return self.is(Type::generator) ? Value(items) : Value(Generator{items});
}

Value sort_items(const Value& self, const Arguments& arguments) {
  const List items = iterate(self);
  const Value paths = arguments[2];
  std::vector<List> columns;
  for (const Value path : paths.is(Type::text) ? split(paths.text(), Text(","), -1, Side::left)
                                               : List::of({paths}, List::Kind::list)) {
    columns.push_back(sort_keys(items, path, arguments[1]));
  }
  List keys;
  for (size_t at = 0; at < items.size(); ++at) {
    List row;
    for (const List& column : columns) row.push(column[at]);
    keys.push(row);
  }
  return sorted(items, keys, arguments[0].is_true());
}

Value sort_dict(const Value& self, const Arguments& arguments) {
  const Text by = arguments.get(1, Text("key")).text();
  if (by.bytes() != "key" && by.bytes() != "value") fail("dictsort sorts by 'key' or 'value'");
  const List items = pairs(self.dict());
  const Integer position = by.bytes() == "key" ? 0 : 1;
  return sorted(items, sort_keys(items, position, arguments[0]), arguments[2].is_true());
}

Value distinct(const Value& self, const Arguments& arguments) {
  const List items = iterate(self);
  const List keys = sort_keys(items, arguments[1], arguments[0]);
  Dict seen;
  List result;
  for (size_t at = 0; at < items.size(); ++at) {
    seen.set(keys[at], {});
    if (seen.size() > result.size()) result.push(items[at]);
  }
  return Generator{result};
}

template <Comparison better>
Value extreme(const Value& self, const Arguments& arguments) {
  const List items = iterate(self);
  if (items.empty()) return no_item("item");
  const List keys = sort_keys(items, arguments[1], arguments[0]);
  size_t best = 0;
  for (size_t at = 1; at < items.size(); ++at) {
    if (compare(better, keys[at], keys[best])) best = at;
  }
  return items[best];
}

Value sum(const Value& self, const Arguments& arguments) {
  Value total = arguments.get(1, Integer{0});
  for (const Value item : pluck(iterate(self), arguments[0])) total = calculate(Arithmetic::add, total, item);
  return total;
}

Value batches(const Value& self, const Arguments& arguments) {
  if (arguments[0].index() < 1) fail("batch needs a size of at least 1");
  const auto size = static_cast<size_t>(arguments[0].index());
  List result;
  for (List rest = iterate(self).as(List::Kind::list); !rest.empty();) {
    List batch = rest.slice(0, 1, std::min(size, rest.size()));
    rest = without_first(rest, batch.size());
    while (batch.size() < size && !arguments[1].is(Type::none)) batch.push(arguments[1]);
    result.push(batch);
  }
  return Generator{result};
}

constexpr auto kSequenceFilters = std::to_array<Builtin>({
    {"batch", "linecount fill_with?", batches},
    {"count", "", count_filter},
    {"dictsort", "case_sensitive? by? reverse?", sort_dict},
    {"first", "", first},
    {"items", "", dict_items},
    {"join", "d? attribute?", joined_filter},
    {"last", "", last},
    {"length", "", count_filter},
    {"list", "", as_list},
    {"map", "*", mapped},
    {"max", "case_sensitive? attribute?", extreme<Comparison::greater>},
    {"min", "case_sensitive? attribute?", extreme<Comparison::less>},
    {"reject", "*", by_item<false>},
    {"rejectattr", "*", by_attribute<false>},
    {"reverse", "", reversed},
    {"select", "*", by_item<true>},
    {"selectattr", "*", by_attribute<true>},
    {"sort", "reverse? case_sensitive? attribute?", sort_items},
    {"sum", "attribute? start?", sum},
    {"unique", "case_sensitive? attribute?", distinct},
});

}  // namespace

std::span<const Builtin> sequence_filters() { return kSequenceFilters; }

}  // namespace isotone::jinja
