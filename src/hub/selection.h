// Which files of a repository a model needs.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "hub/listing.h"

namespace isotone {

struct HubName {
  // Nothing unless `text` has the form owner/name or owner/name:TAG.
  static std::optional<HubName> parse(std::string_view text);
  // Throws instead.
  static HubName require(std::string_view text);

  std::string repository;  // owner/name
  std::string tag;         // a quantisation or a file's name; may be empty
};

struct Selection {
  std::vector<HubFile> files;  // the smallest first
  std::string entry;           // the GGUF file to open, or empty for the folder
};

// Throws when the files hold no such model, or only a part of one, and says what there is instead.
Selection select_files(const HubName& name, std::span<const HubFile> files, bool weights);

// For each GGUF model among the files, a short tag that selects it.
std::vector<std::string> gguf_tags(std::span<const HubFile> files);

}  // namespace isotone
