// What a tokenizer is made of, whichever file it came from.
#pragma once

#include <cstdint>
#include <vector>

#include "text/tokenizer.h"
#include "text/tokenizer/added_tokens.h"
#include "text/tokenizer/bpe.h"
#include "text/tokenizer/normalizer.h"
#include "text/tokenizer/pre_tokenizer.h"
#include "text/tokenizer/vocabulary.h"

namespace isotone {

struct Tokenizer::State {
  Vocabulary vocabulary;

  // The stages of encoding, in order.
  AddedTokens raw_tokens;
  Normalizer normalizer;
  AddedTokens normalized_tokens;
  PreTokenizer pre_tokenizer;
  BpeModel model;

  std::vector<int32_t> prefix_ids;
  std::vector<int32_t> suffix_ids;
  bool drops_leading_space = false;
};

}  // namespace isotone
