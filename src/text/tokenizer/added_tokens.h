// Tokens that are cut out of the text before BPE sees it.
#pragma once

#include <bitset>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer.h"

namespace isotone {

// Bounds the work of matching at each position.
constexpr size_t kLongestAddedToken = 1024;

struct AddedToken {
  std::string text;
  int32_t id = 0;
  bool special = false;
  bool single_word = false;  // does not match next to a word's character
  bool strip_left = false;   // takes the white space before it
  bool strip_right = false;
};

class AddedTokens {
 public:
  struct Match {
    TextRange range;
    int32_t id = 0;
  };

  AddedTokens() = default;
  // Throws, naming `source`, on a token that is too long. One that is empty or not UTF-8 never matches.
  AddedTokens(std::vector<AddedToken> tokens, std::string_view source);

  const std::vector<AddedToken>& tokens() const { return tokens_; }
  bool has_special() const { return has_special_; }

  // The leftmost, longest matches. A special token does not match where it overlaps a `literal` range.
  std::vector<Match> find_all(std::string_view text, std::span<const TextRange> literal) const;

 private:
  // The longest token that `text` starts with, and that is not special or fits in `special_room` bytes.
  const AddedToken* longest_at(std::string_view text, size_t special_room) const;

  std::vector<AddedToken> tokens_;  // sorted by text
  std::bitset<256> first_bytes_;
  bool has_special_ = false;
};

}  // namespace isotone
