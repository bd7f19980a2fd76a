// The two halves of an operation's id: "layer.3.query" is the part "query" of layer 3.
#pragma once

#include <algorithm>
#include <charconv>
#include <string_view>

#include "program/operation.h"

namespace isotone {

struct OperationId {
  int layer = kNone;      // kNone outside the layers
  std::string_view part;  // with a number after it, as in "query.2", where a plan repeats the step
};

// The result refers to `id`.
inline OperationId split_operation_id(std::string_view id) {
  constexpr std::string_view kPrefix = "layer.";
  OperationId result{.part = id};
  if (!id.starts_with(kPrefix)) return result;
  const char* end = std::from_chars(id.data() + kPrefix.size(), id.data() + id.size(), result.layer).ptr;
  result.part.remove_prefix(std::min<size_t>(end - id.data() + 1, id.size()));
  return result;
}

}  // namespace isotone
