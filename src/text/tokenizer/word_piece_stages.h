// The stages that usually surround WordPiece, which tokenizer.json names and GGUF implies.
#pragma once

#include <string_view>

#include "text/tokenizer/normalizer.h"
#include "text/tokenizer/pre_tokenizer.h"
#include "text/tokenizer/token_decoder.h"

namespace isotone {

struct WordCleaning {
  bool clean = true;  // drops control characters, and makes all white space plain
  bool separate_ideographs = true;
  bool strip_accents = true;
  bool lowercase = true;
};

void add_word_cleaning(WordCleaning cleaning, std::string_view source, Normalizer& normalizer);

// Words lie between white space, and each punctuation mark is one.
void add_word_splits(std::string_view source, PreTokenizer& pre_tokenizer);

// `tidy` drops the space before some punctuation and contractions.
void add_word_joining(std::string_view continuation, bool tidy, TokenDecoder& decoder);

}  // namespace isotone
