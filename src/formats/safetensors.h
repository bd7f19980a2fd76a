// Reads safetensors files, single or sharded.
#pragma once

#include <string>
#include <string_view>

#include "formats/checkpoint.h"

namespace isotone {

constexpr std::string_view kSafetensorsFile = "model.safetensors";
constexpr std::string_view kSafetensorsIndex = "model.safetensors.index.json";

Tensors read_safetensors(const std::string& path);

// The shards lie beside the index.
Tensors read_sharded_safetensors(const std::string& index_path);

}  // namespace isotone
