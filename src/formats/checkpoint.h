// A checkpoint is named tensors plus metadata, whatever files they came from. Opening one reads
// only headers, except of S0: the tensors stay in the mapped files.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "formats/field.h"
#include "tensor/matrix.h"

namespace isotone {

struct Tensor {
  std::string file;
  std::vector<int64_t> shape;  // slowest dimension first
  std::string type_name;
  // [product of the other dimensions, last dimension]. Unset for a type that cannot be read, which
  // is an error only if the tensor is used.
  std::optional<Matrix> matrix;
  FileBytes unread;  // the data of such a tensor, where the file says how long it is
};

using Tensors = std::map<std::string, Tensor, std::less<>>;

struct Checkpoint {
  enum class Format { hugging_face, gguf, rdrr, s0 };

  Format format = Format::gguf;
  std::string path;  // the folder, the first GGUF part, or the S0 file
  Field metadata;    // config.json, which may be missing, GGUF's keys, RDRR's manifest or S0's settings
  Tensors tensors;
  std::string why_no_tensors;  // the error to give if `tensors` is empty and weights are needed
  // Set where the format has hashes. It reads every byte, and throws if one is damaged.
  std::function<void()> check_data;
  // Set for a model in memory: the texts that its folder would hold, by name. Then `path` is no path.
  std::optional<std::map<std::string, std::string>> files;
};

// `path` is a Hugging Face or RDRR folder, any part of a GGUF, an S0 checkpoint, or a folder that holds
// just one GGUF or S0 checkpoint.
Checkpoint read_checkpoint(const std::string& path);

}  // namespace isotone
