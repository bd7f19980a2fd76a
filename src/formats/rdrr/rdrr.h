// Reads RDRR, the format of the Doppler runtime: a manifest, and shards that have no headers.
#pragma once

#include <string>

#include "formats/checkpoint.h"

namespace isotone {

// The metadata is the manifest. Tensors get the names that Hugging Face gives a text model's.
// A folder that lacks a shard gives no tensors, and still serves for its tokenizer.
Checkpoint read_rdrr(const std::string& folder);

}  // namespace isotone
