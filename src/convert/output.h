// A GGUF file that is still to be written: its keys, and where each tensor's rows will come from.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "formats/gguf_writer.h"
#include "model/tensor_names.h"

namespace isotone::convert {

struct OutputTensor {
  GgufTensor entry;
  std::vector<Matrix> pieces;  // their rows follow each other, and are converted as they are written
};

struct Output {
  EncodedGgufKeys keys;
  std::vector<OutputTensor> tensors;

  void set(const std::string& key, const GgufValue& value) { keys[key] = encode_gguf_value(value); }
  void add_floats(std::string name, std::vector<int64_t> shape, std::span<const float> values) {
    tensors.push_back(
        {{std::move(name), std::move(shape)}, {Matrix::from_floats(std::ssize(values), 1, values)}});
  }
};

inline DType wider_type(DType one, DType other) {
  constexpr int64_t kWholeBlocks = 256;
  return byte_size(other, kWholeBlocks) > byte_size(one, kWholeBlocks) ? other : one;
}

// The family that a model is written as, with its names for settings and tensors.
class GgufFamily {
 public:
  GgufFamily(const std::string& source_family, bool causal);

  const std::string& architecture() const { return architecture_; }
  // Empty if the family has no key for the setting.
  std::string key(std::string_view setting) const;
  Field default_of(std::string_view setting) const { return names_.entry("defaults", setting); }
  // A flag of the family's "written" table.
  bool writes(std::string_view how) const;
  // Whether a key that most families lack is one of this one's.
  bool allows(std::string_view key) const;

  bool has(std::string_view part) const { return !names_.of(part, 0).empty(); }
  // Without ".weight" or ".bias". Throws if the family has no such part.
  std::string stem(std::string_view part, int layer = 0) const;
  bool pairs_are_adjacent() const { return names_.pairs_are_adjacent(); }

 private:
  std::string name_;
  std::string architecture_;
  TensorNames names_;
};

}  // namespace isotone::convert
