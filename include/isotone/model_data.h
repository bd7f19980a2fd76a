// A Hugging Face model that is in memory instead of in a folder.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#pragma GCC visibility push(default)
namespace isotone {

struct ModelData {
  struct Tensor {
    std::string type;              // "f32", "f16", "bf16", or a block format such as "q4_k"
    std::vector<int64_t> shape;    // slowest dimension first
    std::vector<std::byte> bytes;  // row-major
  };

  // The text of config.json, and of tokenizer.json and the other small files where there are any.
  std::map<std::string, std::string> files;
  std::map<std::string, Tensor> tensors;  // named as in the model's safetensors
};

}  // namespace isotone
#pragma GCC visibility pop
