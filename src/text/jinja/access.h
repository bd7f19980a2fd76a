// Looking inside values: attributes, items, slices and iteration, as Jinja's sandbox allows them.
#pragma once

#include <cstddef>

#include "text/jinja/value.h"

namespace isotone::jinja {

// `object.name` prefers a method to an item of that name, and `object[key]` the item. Both give
// an undefined value for what is absent, and throw if the object itself is undefined.
Value get_attribute(const Value& object, const Value& name);
Value get_item(const Value& object, const Value& key);

// Bounds that are left out are None.
Value get_slice(const Value& object, const Value& start, const Value& stop, const Value& step);

// What a for statement visits. It uses up a generator.
List iterate(const Value& value);
size_t length(const Value& value);

// The (key, value) tuples.
List pairs(const Dict& dict);
List without_first(const List& items, size_t count);

// The number of items in Python's range(start, stop, step).
size_t range_size(int64_t start, int64_t stop, int64_t step);

}  // namespace isotone::jinja
