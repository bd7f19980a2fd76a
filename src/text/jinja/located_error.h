// Gives an error its place in a template.
#pragma once

#include <string_view>

#include "isotone/error.h"

namespace isotone::jinja {

// "source:line: reason", on one line of bounded length whatever text the reason quotes.
Error error_at(std::string_view source, int line, const Error& reason);

}  // namespace isotone::jinja
