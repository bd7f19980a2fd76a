// Filters, tests, methods and global functions: how they are listed, found and called.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "text/jinja/value.h"

namespace isotone::jinja {

struct Arguments {
  List positional;
  Dict named;
  uint32_t skipped = 0;  // a bit for each position that a call with named arguments left out

  bool has(size_t at) const { return at < positional.size() && (at >= 32 || (skipped >> at & 1) == 0); }
  // None if left out.
  Value operator[](size_t at) const { return get(at, {}); }
  Value get(size_t at, const Value& fallback) const { return has(at) ? positional[at] : fallback; }
  int64_t index(size_t at, int64_t fallback) const { return has(at) ? positional[at].index() : fallback; }
};

struct Builtin {
  std::string_view name;
  // Such as "old new count?", where ? marks what may be left out. `run` gets the named arguments
  // in their positions. With "*" it gets any arguments, just as they were written.
  std::string_view parameters;
  // `self` is the value that is filtered or tested, or the object of a method.
  Value (*run)(const Value& self, const Arguments& arguments);
};

Value call_builtin(const Builtin& builtin, const Value& self, const Arguments& arguments);

// These return null for an unknown name.
const Builtin* find_filter(std::string_view name);
const Builtin* find_test(std::string_view name);
const Builtin* find_method(const Value& object, std::string_view name);
const Builtin* find_builtin(std::span<const Builtin> table, std::string_view name);

std::span<const Builtin> scalar_filters();
std::span<const Builtin> sequence_filters();
std::span<const Builtin> string_methods();
std::span<const Builtin> global_functions();

}  // namespace isotone::jinja
