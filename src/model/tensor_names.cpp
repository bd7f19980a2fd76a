#include "model/tensor_names.h"

#include <algorithm>

#include "model/family.h"

namespace isotone {

TensorNames::TensorNames(const std::string& family, const std::string& format) {
  for (Field file = family_file(family); file;
       file = file["base"] ? family_file(file["base"].text()) : Field()) {
    sections_.push_back(file[format]);
    sections_.push_back(file);
  }
  sections_.push_back(family_file("formats/" + format));
}

std::vector<std::string> TensorNames::of(std::string_view part, int layer) const {
  return list_stems(sections_, part, layer, {.multimodal = true});
}

Field TensorNames::entry(std::string_view table, std::string_view name) const {
  return find_in_sections(sections_, table, name);
}

bool TensorNames::pairs_are_adjacent() const {
  const Field pairing = entry("defaults", "rope_pairing");
  return pairing && pairing.text() == "adjacent";
}

bool TensorNames::is_foreign(std::string_view name) const {
  const std::vector<Field> patterns = sections_.back()["multimodal_ignored"].items();
  return std::any_of(patterns.begin(), patterns.end(), [&](const Field& pattern) {
    return name.starts_with(pattern.text().substr(0, pattern.text().find('*')));
  });
}

}  // namespace isotone
