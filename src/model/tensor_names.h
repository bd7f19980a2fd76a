// What a family calls its tensors in a format that need not be its checkpoint's.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "formats/field.h"

namespace isotone {

class TensorNames {
 public:
  // `format` is "hugging_face" or "gguf".
  TensorNames(const std::string& family, const std::string& format);

  // Every name that the part may have, the usual one first; none if the family has no such part.
  std::vector<std::string> of(std::string_view part, int layer) const;
  // Of any table in the family's file, such as "keys".
  Field entry(std::string_view table, std::string_view name) const;
  // Whether the rows of queries and keys are ordered so that rotary pairs are neighbours.
  bool pairs_are_adjacent() const;
  // Whether the tensor belongs to a multimodal checkpoint's other models.
  bool is_foreign(std::string_view name) const;

 private:
  std::vector<Field> sections_;  // the most specific first
};

}  // namespace isotone
