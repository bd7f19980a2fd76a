// Turns tokens into text one at a time, never splitting a character.
#pragma once

#include <cstdint>
#include <string>

#include "text/tokenizer.h"

namespace isotone {

class StreamDecoder {
 public:
  // `starts_text` says that no text comes before, so a space that the tokenizer adds in front is dropped.
  StreamDecoder(Tokenizer tokenizer, bool starts_text);

  // The whole characters that this token completes, as valid UTF-8. An id beyond the vocabulary,
  // which a padded head can give, adds nothing.
  std::string push(int32_t id);
  // What is left at the end: U+FFFD for an unfinished character.
  std::string finish();

 private:
  Tokenizer tokenizer_;
  bool starts_text_;
  std::string pending_;
};

}  // namespace isotone
