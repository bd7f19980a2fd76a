// A family says, as data in families/, where a checkpoint keeps each setting and each tensor.
// An entry is looked for in the family's file, then in its base's, then in the format's conventions.
#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "formats/checkpoint.h"
#include "model/layer_types.h"

namespace isotone {

// A file of families/, by its path without ".json".
Field family_file(std::string_view name);

// Both search sections of those files, the most specific first. The second is as Family::tensor_stems.
Field find_in_sections(std::span<const Field> sections, std::string_view table, std::string_view entry);
struct StemPlace {
  bool multimodal = false;  // the text model is a part of a larger checkpoint
  bool prediction = false;  // the layer is the prediction layer
};
std::vector<std::string> list_stems(std::span<const Field> sections, std::string_view part, int layer,
                                    StemPlace where);

// One family, applied to one checkpoint's metadata.
class Family {
 public:
  // Throws, listing the supported families, if none matches.
  explicit Family(const Checkpoint& checkpoint);

  const std::string& name() const { return name_; }

  // Throws if the checkpoint has a setting that would change the result and is not supported.
  void check_supported() const;

  // The checkpoint's value, or the family's default if the key is absent. A null clears the default.
  // `layer` stands for a "{}" in the path of a nested key.
  Field setting(std::string_view name, int layer = 0) const;
  // Replaces whatever the checkpoint and the family say. A null clears the setting.
  void override_setting(std::string name, Field value) { overrides_[std::move(name)] = std::move(value); }
  bool is_overridden(std::string_view name) const { return overrides_.contains(name); }
  bool used_override(std::string_view name) const { return used_overrides_.contains(name); }
  // Whether the text model is only a part of the checkpoint.
  bool is_multimodal() const { return multimodal_; }

  // What the format means by `value`, from its table of names for that setting. Throws, listing the
  // table, if the value is not in it. An override has our own names already.
  std::string_view translate(std::string_view name, const Field& value) const;

  // The names that a part's tensors may have, without ".weight" or ".bias"; none if the family has
  // no such part.
  std::vector<std::string> tensor_stems(std::string_view part, int layer) const;
  // Makes that layer's number stand for the prediction layer, which some formats keep apart from the rest.
  void set_prediction_layer(int layer) { prediction_layer_ = layer; }
  // Whether the part's matrix is stored as [inputs, outputs].
  bool is_transposed(std::string_view part) const;
  bool ignores(std::string_view tensor_name) const;

 private:
  Field find(std::string_view table, std::string_view entry) const;
  Field read_key(std::string_view key, int layer = 0) const;
  bool applies(const Field& variant) const;

  std::string name_;
  std::string type_;  // as the checkpoint names its architecture
  Field metadata_;
  Field text_metadata_;  // within metadata_, and read first
  std::map<std::string, Field, std::less<>> overrides_;
  mutable std::set<std::string_view> used_overrides_;
  bool keys_are_nested_ = false;
  bool multimodal_ = false;
  int prediction_layer_ = -1;
  std::vector<Field> sections_;  // the most specific first
};

// The settings as one layer sees them.
struct LayerSettings {
  const Family& family;
  int index = 0;
  LayerType type = LayerType::full_attention;

  // In a window layer, "local_NAME" comes before "NAME". Of a list, this is the layer's own item.
  Field setting(std::string_view name) const;
  // Which of those two names counts.
  std::string resolve(std::string_view name) const;
};

}  // namespace isotone
