// A family says, as data in families/, where a checkpoint keeps each setting and each tensor.
// An entry is looked for in the family's file, then in its base's, then in the format's conventions.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "formats/checkpoint.h"

namespace isotone {

// One family, applied to one checkpoint's metadata.
class Family {
 public:
  // Throws, listing the supported families, if none matches.
  explicit Family(const Checkpoint& checkpoint);

  const std::string& name() const { return name_; }

  // Throws if the checkpoint has a setting that would change the result and is not supported.
  void check_supported() const;

  // The checkpoint's value, or the family's default if the key is absent. A null clears the default.
  Field setting(std::string_view name) const;

  // What the format means by `value`, from its table of names for that setting. Throws, listing the
  // table, if the value is not in it.
  std::string_view translate(std::string_view name, const Field& value) const;

  // The names that a part's tensors may have, without ".weight" or ".bias"; none if the family has
  // no such part.
  std::vector<std::string> tensor_stems(std::string_view part, int layer) const;
  // Whether the part's matrix is stored as [inputs, outputs].
  bool is_transposed(std::string_view part) const;
  bool ignores(std::string_view tensor_name) const;

 private:
  Field find(std::string_view table, std::string_view entry) const;
  Field read_key(std::string_view key) const;

  std::string name_;
  std::string type_;  // as the checkpoint names its architecture
  Field metadata_;
  bool keys_are_nested_ = false;
  std::vector<Field> sections_;  // the most specific first
};

}  // namespace isotone
