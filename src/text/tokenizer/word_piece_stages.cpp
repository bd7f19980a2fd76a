#include "text/tokenizer/word_piece_stages.h"

#include "text/tokenizer/unicode_tables.h"

namespace isotone {
namespace {

constexpr std::string_view kIdeograph =
    R"([\x{3400}-\x{4DBF}\x{4E00}-\x{9FFF}\x{F900}-\x{FAFF}\x{20000}-\x{2A6DF}\x{2A700}-\x{2B81F})"
    R"(\x{2B920}-\x{2CEAF}\x{2F800}-\x{2FA1F}])";

}  // namespace

void add_word_cleaning(WordCleaning cleaning, std::string_view source, Normalizer& normalizer) {
  auto& steps = normalizer.steps;
  if (cleaning.clean) {
    steps.emplace_back(Normalizer::Replace{Pattern(kControlCharacters, source), ""});
    steps.emplace_back(Normalizer::Replace{Pattern(R"(\s)", source), " "});
  }
  if (cleaning.separate_ideographs) steps.emplace_back(Normalizer::SpaceOut{Pattern(kIdeograph, source)});
  if (cleaning.strip_accents) {
    steps.emplace_back(Normalizer::UnicodeForm{});
    steps.emplace_back(Normalizer::Replace{Pattern(kAccents, source), ""});
  }
  if (cleaning.lowercase) steps.emplace_back(Normalizer::Lowercase{});
}

void add_word_splits(std::string_view source, PreTokenizer& pre_tokenizer) {
  auto& steps = pre_tokenizer.steps;
  steps.emplace_back(PreTokenizer::Split{Pattern(R"(\s+)", source), PreTokenizer::Behavior::removed});
  steps.emplace_back(PreTokenizer::Split{Pattern(kPunctuation, source)});
}

void add_word_joining(std::string_view continuation, bool tidy, TokenDecoder& decoder) {
  decoder.continuation = continuation;
  decoder.separate_with_spaces = decoder.drops_leading_space = true;
  if (!tidy) return;
  for (const std::string ending : {".", "?", "!", ",", "n't", "'m", "'s", "'ve", "'re"}) {
    decoder.replacements.push_back({' ' + ending, ending});
  }
}

}  // namespace isotone
