// The tokenizer of HoloRunner S0: six special ids, the 256 bytes, and a token for each merge.
#include "base/fail.h"
#include "text/tokenizer/byte_alphabet.h"
#include "text/tokenizer/state.h"

namespace isotone {

Tokenizer Tokenizer::from_byte_merges(std::span<const ByteMerge> merges, std::string_view source,
                                      const TokenizerOptions& options) {
  constexpr int32_t kSpecialIds = 6;
  if (merges.size() > kMaxVocabularySize - kSpecialIds - 256) {
    fail("{}: a tokenizer may have {} tokens", source, kMaxVocabularySize);
  }
  // The special ids have no text.
  std::vector<std::string> spellings(kSpecialIds);
  for (int byte = 0; byte < 256; ++byte)
    spellings.push_back(to_byte_alphabet(std::string(1, static_cast<char>(byte))));
  for (const ByteMerge& merge : merges) spellings.push_back(to_byte_alphabet(merge.left + merge.right));

  auto state = std::make_shared<State>();
  state->vocabulary =
      Vocabulary(std::vector<std::string_view>(spellings.begin(), spellings.end()),
                 [&](std::string& bytes, int32_t id) { append_from_byte_alphabet(bytes, spellings[id]); });
  for (int32_t id = 0; id < kSpecialIds; ++id) state->vocabulary.mark_special(id);
  state->model.merges = MergeTable(state->vocabulary);
  state->model.merges_once = true;
  for (const ByteMerge& merge : merges) {
    state->model.merges.add(state->vocabulary, to_byte_alphabet(merge.left), to_byte_alphabet(merge.right));
  }

  auto& steps = state->pre_tokenizer.steps;
  state->drops_leading_space = options.add_space_prefix.value_or(false);
  if (state->drops_leading_space) steps.emplace_back(PreTokenizer::Prefix{" ", /*only_at_start=*/true});
  // Python's white space, which includes the four separators.
  steps.emplace_back(PreTokenizer::Split{Pattern("[\\s\x1C-\x1F]+", source)});
  steps.emplace_back(PreTokenizer::ToByteAlphabet{});
  return Tokenizer(std::move(state));
}

}  // namespace isotone
