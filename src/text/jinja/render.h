// Runs a parsed template.
#pragma once

#include <string_view>

#include "text/jinja/syntax.h"
#include "text/jinja/value.h"

namespace isotone::jinja {

// The caller holds a Budget, which outlives `variables` and the result. Errors name `source` and the line.
Text render(const Body& body, const Dict& variables, std::string_view source);

}  // namespace isotone::jinja
