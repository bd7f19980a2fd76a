// Spells the header of a GGUF file, version 3.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "formats/gguf_file.h"

namespace isotone {

// An int is written as the unsigned number that readers expect, and a list of them as signed.
using GgufValue = std::variant<bool, int, float, std::string, std::vector<bool>, std::vector<int>,
                               std::vector<float>, std::vector<std::string>>;

std::string encode_gguf_value(const GgufValue& value);

struct GgufTensor {
  std::string name;
  std::vector<int64_t> shape;  // slowest dimension first
  DType type = DType::f32;
};

struct GgufLayout {
  std::string header;
  std::vector<int64_t> offsets;  // of each tensor in the file
  int64_t bytes = 0;             // of the file
};

GgufLayout lay_out_gguf(const EncodedGgufKeys& keys, std::span<const GgufTensor> tensors);

}  // namespace isotone
