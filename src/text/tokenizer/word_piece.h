// WordPiece: a word becomes the longest token that starts it, then the longest that continues it,
// and so on. A word that cannot be spelled so is one unknown token.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/vocabulary.h"

namespace isotone {

// Bounds the work at each position of a word.
constexpr size_t kLongestWordPiece = 1024;

struct WordPieceOptions {
  std::string continuation = "##";  // starts the spelling of a token that continues a word
  int32_t unknown_id = kNoToken;
  double longest_word = 100;  // in characters; a longer one is unknown
};

class WordPiece {
 public:
  // Throws, naming `source`, without an unknown token or on a token that is too long.
  WordPiece(WordPieceOptions options, const Vocabulary& vocabulary, std::string_view source);

  const WordPieceOptions& options() const { return options_; }

  // Without `makes_special`, no piece is a special token.
  void encode(std::string_view word, const Vocabulary& vocabulary, bool makes_special,
              std::vector<int32_t>& ids) const;

 private:
  WordPieceOptions options_;
  size_t longest_token_ = 0;  // in bytes
};

}  // namespace isotone
