// The part of an RDRR manifest that says which files make the model.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "formats/digest.h"
#include "formats/field.h"

namespace isotone {

constexpr std::string_view kRdrrManifest = "manifest.json";

// Every name is a relative path that stays inside the model's folder, and no two are alike.
struct RdrrFiles {
  struct Shard {
    std::string name;
    int64_t size = 0;
    std::string hash;  // in lower-case hexadecimal
  };

  HashAlgorithm algorithm = HashAlgorithm::sha256;
  std::vector<Shard> shards;  // by index
  std::string tensors;        // empty when the manifest lists them itself
  std::string tokenizer;
};

// Throws, naming the field, if the manifest lacks one that is required or contradicts itself.
RdrrFiles list_rdrr_files(const Field& manifest);

}  // namespace isotone
