// Reads GGUF files, whole or split.
#pragma once

#include <string>

#include "formats/checkpoint.h"

namespace isotone {

// `path` may be any part of a split file.
Checkpoint read_gguf(const std::string& path);

// Whether the name is that of a split file's second or later part.
bool is_later_gguf_part(const std::string& name);

}  // namespace isotone
