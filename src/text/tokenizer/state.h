// What a tokenizer is made of, whichever file it came from.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "text/tokenizer.h"
#include "text/tokenizer/added_tokens.h"
#include "text/tokenizer/bpe.h"
#include "text/tokenizer/normalizer.h"
#include "text/tokenizer/pre_tokenizer.h"
#include "text/tokenizer/vocabulary.h"
#include "text/tokenizer/word_piece.h"

namespace isotone {

// As GGUF numbers them.
enum class TokenType : int32_t {
  normal = 1,
  unknown = 2,
  control = 3,
  user_defined = 4,
  unused = 5,
  byte = 6
};

// A place in the template for a pair of texts.
struct PairPart {
  enum class Kind { token, first_text, second_text };
  Kind kind = Kind::token;
  int32_t id = 0;  // of a token
  int32_t segment = 0;
};

struct Tokenizer::State {
  Vocabulary vocabulary;

  // The stages of encoding, in order.
  AddedTokens raw_tokens;
  Normalizer normalizer;
  AddedTokens normalized_tokens;
  PreTokenizer pre_tokenizer;
  BpeModel model;
  std::optional<WordPiece> word_piece;  // replaces `model`

  std::vector<int32_t> prefix_ids;
  std::vector<int32_t> suffix_ids;
  std::vector<PairPart> pair;  // empty where the file has no template for pairs
  bool drops_leading_space = false;
};

}  // namespace isotone
