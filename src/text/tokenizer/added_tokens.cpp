#include "text/tokenizer/added_tokens.h"

#include <utf8proc.h>

#include <algorithm>

#include "base/fail.h"
#include "text/tokenizer/normalizer.h"
#include "text/tokenizer/utf8.h"

namespace isotone {
namespace {

bool is_word_character(Utf8Character character) {
  const auto category = utf8proc_category(static_cast<utf8proc_int32_t>(character.code_point));
  // That run of categories is the letters, the marks, decimal digits and letter-like numbers.
  return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) ||
         category == UTF8PROC_CATEGORY_PC || character.code_point == 0x200C || character.code_point == 0x200D;
}

bool touches_word(std::string_view text, TextRange range) {
  return (range.begin > 0 && is_word_character(last_character(text.substr(0, range.begin)))) ||
         (range.end < text.size() && is_word_character(first_character(text.substr(range.end))));
}

// The bytes from `at` to the next literal one. Drops the ranges that lie behind.
size_t room_before(std::span<const TextRange>& literal, size_t at) {
  while (!literal.empty() && (literal[0].end <= at || literal[0].begin == literal[0].end)) {
    literal = literal.subspan(1);
  }
  return literal.empty() ? kLongestAddedToken : std::max(literal[0].begin, at) - at;
}

}  // namespace

AddedTokens::AddedTokens(std::vector<AddedToken> tokens, std::string_view source)
    : tokens_(std::move(tokens)) {
  std::erase_if(tokens_,
                [](const AddedToken& token) { return token.text.empty() || !is_valid_utf8(token.text); });
  std::stable_sort(tokens_.begin(), tokens_.end(),
                   [](const AddedToken& a, const AddedToken& b) { return a.text < b.text; });
  for (const AddedToken& token : tokens_) {
    if (token.text.size() > kLongestAddedToken) {
      fail("{}: added token {} is {} bytes long, and the limit is {}", source, token.id, token.text.size(),
           kLongestAddedToken);
    }
    first_bytes_.set(static_cast<unsigned char>(token.text[0]));
    has_special_ = has_special_ || token.special;
  }
}

std::vector<AddedTokens::Match> AddedTokens::find_all(std::string_view text,
                                                      std::span<const TextRange> literal) const {
  std::vector<Match> matches;
  size_t taken = 0;
  for (size_t at = 0; at < text.size();) {
    const bool possible = first_bytes_[static_cast<unsigned char>(text[at])];
    const AddedToken* token = possible ? longest_at(text.substr(at), room_before(literal, at)) : nullptr;
    if (token == nullptr) {
      ++at;
      continue;
    }
    TextRange range{at, at + token->text.size()};
    if (!token->single_word || !touches_word(text, range)) {
      if (token->strip_left) range.begin = taken + strip_right(text.substr(taken, at - taken)).size();
      if (token->strip_right) range.end = text.size() - strip_left(text.substr(range.end)).size();
      matches.push_back({range, token->id});
      taken = range.end;
    }
    at = range.end;
  }
  return matches;
}

const AddedToken* AddedTokens::longest_at(std::string_view text, size_t special_room) const {
  const AddedToken* longest = nullptr;
  // The tokens from `first` to `last` are those longer than `depth` that agree with the text so far.
  auto first = tokens_.begin();
  auto last = tokens_.end();
  for (size_t depth = 0; depth < text.size() && first != last; ++depth) {
    const auto byte = static_cast<unsigned char>(text[depth]);
    const auto byte_of = [&](const AddedToken& token) {
      return static_cast<unsigned char>(token.text[depth]);
    };
    first = std::partition_point(first, last, [&](const AddedToken& token) { return byte_of(token) < byte; });
    last = std::partition_point(first, last, [&](const AddedToken& token) { return byte_of(token) == byte; });
    if (first != last && first->text.size() == depth + 1 && (!first->special || depth < special_room)) {
      longest = &*first;
    }
    first = std::partition_point(first, last,
                                 [&](const AddedToken& token) { return token.text.size() == depth + 1; });
  }
  return longest;
}

}  // namespace isotone
