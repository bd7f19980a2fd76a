// Lifts the vocabulary and the merges out of tokenizer.json. They are nearly all of the file, and
// as JSON values they would take many times longer to read.
#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace isotone {

// Its views point into the scanned text, or into `unescaped`.
struct ScannedTokenizer {
  int32_t id_limit = 0;                  // ids may leave gaps, but a small file may not claim a huge table
  std::vector<std::string_view> tokens;  // by id, empty for a gap
  std::vector<std::pair<std::string_view, std::string_view>> merges;
  std::string rest;  // the JSON text with null for those two; not yet checked
  std::deque<std::string> unescaped;
};

// Errors name `source` and the line.
ScannedTokenizer scan_tokenizer_json(std::string_view text, std::string_view source);

}  // namespace isotone
