// Reads a pickle as plain data: containers, numbers, strings and descriptions of tensors. Nothing in
// it is imported or called, and a reference to any other class or function is an error.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

namespace isotone {

constexpr size_t kMaxPickleSteps = 4'000'000;  // opcodes, each of which adds at most one value
constexpr size_t kMaxPickleDepth = 256;

// Values refer to each other and may form cycles, so none owns another.
struct PickleValue {
  enum class Kind { none, boolean, integer, real, text, list, dict, name, storage, tensor };

  // Of a dictionary, by a key that is a string. Null if there is none.
  const PickleValue* find(std::string_view key) const;

  Kind kind = Kind::none;
  int64_t integer = 0;  // or the boolean
  double real = 0;
  std::string_view text;  // inside the pickle; for a name, its part after the module
  // A list's, tuple's or set's items, a dictionary's keys and values by turns, a storage's
  // ("storage", type, key, device, size), or a tensor's (storage, offset, shape, strides, ...).
  std::vector<PickleValue*> items;
};

struct Pickle {
  std::deque<PickleValue> values;
  const PickleValue* root = nullptr;
};

// Protocols 2 to 5. `bytes` must outlive the result. Errors name `source`.
Pickle read_pickle(std::string_view bytes, const std::string& source);

}  // namespace isotone
