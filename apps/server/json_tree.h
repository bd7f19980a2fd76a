// JSON from a client, parsed in time and memory that are linear in its size, within stated limits.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace isotone::server {

struct JsonNode {
  enum class Kind { null, flag, number, text, list, object };
  Kind kind = Kind::null;
  mutable bool asked_for = false;  // by its key
  std::string key;                 // in an object
  std::string text;                // of a number or a flag, as JSON writes it
  std::vector<JsonNode> children;
};

// Throws HttpError.
JsonNode parse_tree(std::string_view text);

}  // namespace isotone::server
