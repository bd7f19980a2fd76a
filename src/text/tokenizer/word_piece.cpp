#include "text/tokenizer/word_piece.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"

namespace isotone {
namespace {

bool starts_character(char byte) { return (static_cast<unsigned char>(byte) & 0xC0) != 0x80; }

}  // namespace

WordPiece::WordPiece(WordPieceOptions options, const Vocabulary& vocabulary, std::string_view source)
    : options_(std::move(options)) {
  if (options_.unknown_id == kNoToken) fail("{}: the WordPiece vocabulary lacks its unknown token", source);
  if (options_.continuation.size() > kLongestWordPiece)
    fail("{}: continuing_subword_prefix is longer than {} bytes", source, kLongestWordPiece);
  for (int32_t id = 0; id < vocabulary.size(); ++id) {
    longest_token_ = std::max(longest_token_, vocabulary.spelling(id).size());
    if (longest_token_ > kLongestWordPiece) {
      fail("{}: token {} is {} bytes long, and the limit is {}", source, id, longest_token_,
           kLongestWordPiece);
    }
  }
}

void WordPiece::encode(std::string_view word, const Vocabulary& vocabulary, bool makes_special,
                       std::vector<int32_t>& ids) const {
  const size_t first_id = ids.size();
  const auto characters = std::count_if(word.begin(), word.end(), starts_character);
  bool known = static_cast<double>(characters) <= options_.longest_word;
  std::string spelling;
  for (std::string_view prefix; known && !word.empty(); prefix = options_.continuation) {
    spelling.assign(prefix).append(word.substr(0, longest_token_));
    known = false;
    for (size_t size = spelling.size() - prefix.size(); size > 0 && !known; --size) {
      if (size < word.size() && !starts_character(word[size])) continue;
      const int32_t id = vocabulary.find(std::string_view(spelling).substr(0, prefix.size() + size));
      if (id == kNoToken || (!makes_special && vocabulary.is_special(id))) continue;
      ids.push_back(id);
      word.remove_prefix(size);
      known = true;
    }
  }
  if (known) return;
  ids.resize(first_id);
  ids.push_back(options_.unknown_id);
}

}  // namespace isotone
