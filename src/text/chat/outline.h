// The part of a JSON Schema that gives a value its shape.
#pragma once

#include <string>
#include <string_view>

namespace isotone {

// Keeps types, members, items, enums, unions and references, and so allows all that the schema does.
std::string schema_outline(std::string_view schema);

}  // namespace isotone
