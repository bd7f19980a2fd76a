// How a byte-level GGUF vocabulary splits text. The file holds only a name, tokenizer.ggml.pre.
#pragma once

#include <array>
#include <span>
#include <string_view>

namespace isotone {

struct GgufSplit {
  std::string_view names;                    // separated by spaces
  std::array<std::string_view, 5> patterns;  // applied in turn, each isolating its matches
  bool ignore_merges = false;
};

std::span<const GgufSplit> gguf_splits();
// Null for an unknown name.
const GgufSplit* find_gguf_split(std::string_view name);

}  // namespace isotone
