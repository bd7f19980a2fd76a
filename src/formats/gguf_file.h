// Parses the header of one GGUF file, version 2 or 3.
#pragma once

#include <cstdint>
#include <string>

#include "formats/checkpoint.h"

namespace isotone {

constexpr uint64_t kMaxGgufEntries = 1'000'000;      // keys, and likewise tensors
constexpr uint64_t kMaxGgufArrayItems = 32'000'000;  // over all arrays

// Of a split model, only this part's keys and tensors.
Checkpoint read_gguf_file(const std::string& path);

}  // namespace isotone
