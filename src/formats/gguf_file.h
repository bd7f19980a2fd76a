// Parses the header of one GGUF file, version 2 or 3.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "formats/checkpoint.h"

namespace isotone {

constexpr uint64_t kMaxGgufEntries = 1'000'000;      // keys, and likewise tensors
constexpr uint64_t kMaxGgufArrayItems = 32'000'000;  // over all arrays

constexpr int64_t kGgufAlignment = 32;  // unless the file names another

enum class GgufType : uint32_t { u8, i8, u16, i16, u32, i32, f32, boolean, string, array, u64, i64, f64 };

// Each key's type and value, as the file spells them.
using EncodedGgufKeys = std::map<std::string, std::string>;
EncodedGgufKeys read_encoded_gguf_keys(const std::string& path);

// Of a split model, only this part's keys and tensors.
Checkpoint read_gguf_file(const std::string& path);

}  // namespace isotone
