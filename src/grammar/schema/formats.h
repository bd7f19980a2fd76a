// What the values of the keyword `format` demand.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "grammar/schema/subschema.h"

namespace isotone::grammar {

// Unset for a format that is unknown.
std::optional<std::vector<Assertion>> format_assertions(std::string_view name);

}  // namespace isotone::grammar
