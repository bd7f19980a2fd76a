// JSON to a tree of fields. Unlike parse_json, it stays quick on an object with 100,000 keys, which
// the header or index of a large checkpoint is.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "formats/field.h"

namespace isotone {

constexpr size_t kMaxJsonBytes = 100 << 20;
constexpr size_t kMaxJsonValues = 4'000'000;

// Of two members with one key, the later wins.
Field parse_json_fields(std::string_view text, const std::string& source);

// Not set when the file does not exist.
Field read_json_fields(const std::string& path);

}  // namespace isotone
