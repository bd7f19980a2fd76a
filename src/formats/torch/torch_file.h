// A file written by torch.save: a zip archive with a pickle, and an entry for each tensor's storage.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "formats/checkpoint.h"
#include "formats/torch/pickle.h"
#include "formats/torch/zip.h"

namespace isotone {

class TorchFile {
 public:
  explicit TorchFile(const std::string& path);

  const PickleValue& root() const { return *pickle_.root; }

  // A vector or matrix of f32, f16 or bf16. It stays in the file unless its strides reorder it.
  Tensor read_tensor(std::string_view name, const PickleValue& value);

 private:
  std::shared_ptr<const MappedFile> file_;
  ZipArchive archive_;
  Pickle pickle_;
  int64_t bytes_left_;  // tensors may share a storage, but not without end
};

}  // namespace isotone
