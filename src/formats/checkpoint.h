// A checkpoint is named tensors plus metadata, whatever files they came from. Opening one reads
// only headers: the tensors stay in the mapped files.
#pragma once

#include <cstdint>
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
  enum class Format { hugging_face, gguf };

  Format format = Format::gguf;
  std::string path;  // the folder, or the first GGUF part
  Field metadata;    // config.json, which may be missing, or GGUF's keys
  Tensors tensors;
  std::string why_no_tensors;  // the error to give if `tensors` is empty and weights are needed
};

// `path` is a Hugging Face folder, any part of a GGUF, or a folder that holds just one GGUF.
Checkpoint read_checkpoint(const std::string& path);

}  // namespace isotone
