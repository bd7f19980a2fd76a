// Python's two ways of filling in a pattern.
#pragma once

#include "text/jinja/builtin.h"
#include "text/jinja/value.h"

namespace isotone::jinja {

// pattern % values, where `values` is a tuple, a dict or a single value.
Text format_percent(const Text& pattern, const Value& values);

// pattern.format(arguments).
Text format_braces(const Text& pattern, const Arguments& arguments);

}  // namespace isotone::jinja
