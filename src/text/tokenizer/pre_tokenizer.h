// Splits normalised text into words, across which no tokens merge.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "text/tokenizer/pattern.h"
#include "text/tokenizer/vocabulary.h"

namespace isotone {

// The words that byte-level BPE splits text into unless its file says otherwise.
constexpr std::string_view kByteLevelWords =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

// How SentencePiece spells a space.
constexpr std::string_view kSpaceMark = "\u2581";

// Each step works on every piece that the step before it gave.
struct PreTokenizer {
  // What becomes of a match.
  enum class Behavior { isolated, removed, merged_with_previous, merged_with_next, contiguous };

  struct Split {
    Pattern pattern;
    Behavior behavior = Behavior::isolated;
    bool invert = false;  // the text between matches plays their part
  };
  // Put before a piece that does not start with it.
  struct Prefix {
    std::string text;
    bool only_at_start = false;
  };
  struct MarkSpaces {
    std::string mark;
  };
  struct ToByteAlphabet {};
  using Step = std::variant<Split, Prefix, MarkSpaces, ToByteAlphabet>;

  using OnWord = std::function<void(std::string_view)>;

  // `at_start` says that `text` begins the whole input. No word is empty.
  void split(std::string_view text, bool at_start, const OnWord& on_word) const;

  // SentencePiece has no words, and merging a whole text at once is slow. This adds a cut before each
  // run of space marks, except where a token could span it.
  void cut_at_space_marks(const Vocabulary& vocabulary, std::string_view source);

  std::vector<Step> steps;
};

}  // namespace isotone
