// The JSON type, and the one way to parse it. This header only declares the type: a source file
// that looks inside a value includes <nlohmann/json.hpp> too.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string_view>

namespace isotone {

// Objects keep their keys in order, so finding a key takes time linear in the object's size.
using Json = nlohmann::ordered_json;

constexpr int kMaxJsonDepth = 256;

// Accepts a byte-order mark and UTF-16. Errors name `source`, the line and the column.
Json parse_json(std::string_view text, std::string_view source);

}  // namespace isotone
