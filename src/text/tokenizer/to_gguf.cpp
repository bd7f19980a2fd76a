// The tokenizer.ggml.* entries for a tokenizer. GGUF has no rules for normalising or splitting text, only
// flags and names, so these are chosen by what they do to a sample.
#include <algorithm>

#include "base/fail.h"
#include "text/tokenizer/byte_alphabet.h"
#include "text/tokenizer/gguf_splits.h"
#include "text/tokenizer/state.h"

namespace isotone {
namespace {

constexpr std::string_view kWritten = "the written vocabulary";
constexpr std::string_view kSample =
    "Hello, World! It's 12345678 o'clock; WE'LL see camelCase and XMLParser at 3.14 or a1b22.\n\n  if (x<=y) "
    "{\r\n"
    "\treturn a/b; // $5+^~|`\n}/\n   Caf\u00e9 cafe\u0301 \u0928\u092e\u0938\u094d\u0924\u0947 "
    "\u041c\u0438\u0440 "
    "\u4f60\u597d\u3053\u3093abc \ud55c\uad6d \u0663\u0664 \U0001F600 ...end  ";

void set_type(WrittenVocabulary& file, int32_t id, TokenType type) {
  file.token_types[id] = static_cast<int32_t>(type);
}

void write_tokens(const Tokenizer::State& state, int32_t size, WrittenVocabulary& file) {
  file.token_types.assign(size, static_cast<int32_t>(TokenType::normal));
  for (int32_t id = 0; id < size; ++id) {
    std::string token(id < state.vocabulary.size() ? state.vocabulary.spelling(id) : "");
    // A reader may refuse a token that is spelled twice.
    if (token.empty() || state.vocabulary.find(token) != id) {
      token = fmt::format("[PAD{}]", id);
      set_type(file, id, TokenType::unused);
    } else if (state.word_piece) {
      const std::string& continuation = state.word_piece->options().continuation;
      token = token.starts_with(continuation) && token != continuation ? token.substr(continuation.size())
                                                                       : std::string(kSpaceMark) + token;
    } else if (state.model.byte_fallback && parse_byte_token(token)) {
      set_type(file, id, TokenType::byte);
    }
    file.tokens.push_back(std::move(token));
  }
  for (const AddedTokens* added : {&state.raw_tokens, &state.normalized_tokens}) {
    for (const AddedToken& token : added->tokens()) {
      if (token.id >= size) continue;
      file.tokens[token.id] = state.vocabulary.spelling(token.id);
      set_type(file, token.id, token.special ? TokenType::control : TokenType::user_defined);
    }
  }
  const int32_t unknown = state.word_piece ? state.word_piece->options().unknown_id : state.model.unknown_id;
  if (unknown != kNoToken && unknown < size) file.unknown_id = unknown;
}

struct RankedMerge {
  uint32_t rank;
  int32_t id;
  size_t left_size;
};

std::vector<RankedMerge> ranked_merges(const Tokenizer::State& state, int32_t size) {
  std::vector<RankedMerge> merges;
  for (int32_t id = 0; id < std::min(size, state.vocabulary.size()); ++id) {
    for (size_t left = 1; left < state.vocabulary.spelling(id).size(); ++left) {
      const uint32_t rank = state.model.merges.rank(state.vocabulary, id, left);
      if (rank != kNoMerge) merges.push_back({rank, id, left});
    }
  }
  std::sort(merges.begin(), merges.end(), [](const auto& a, const auto& b) { return a.rank < b.rank; });
  return merges;
}

void write_merges(const Tokenizer::State& state, int32_t size, WrittenVocabulary& file) {
  for (const RankedMerge& merge : ranked_merges(state, size)) {
    const std::string_view token = state.vocabulary.spelling(merge.id);
    file.merges.push_back(
        fmt::format("{} {}", token.substr(0, merge.left_size), token.substr(merge.left_size)));
  }
}

// A token scores by the first merge that makes it.
void write_scores(const Tokenizer::State& state, int32_t size, WrittenVocabulary& file) {
  constexpr float kNever = -1e9F;
  file.scores = state.model.scores;
  file.scores.resize(size, kNever);
  if (!state.model.scores.empty()) return;
  for (const RankedMerge& merge : ranked_merges(state, size))
    file.scores[merge.id] = std::max(file.scores[merge.id], -static_cast<float>(merge.rank));
}

std::vector<std::string> sample_words(const PreTokenizer& splitter) {
  std::vector<std::string> words;
  splitter.split(kSample, /*at_start=*/true, [&](std::string_view word) { words.emplace_back(word); });
  return words;
}

std::string choose_split(const Tokenizer::State& state) {
  const std::vector<std::string> wanted = sample_words(state.pre_tokenizer);
  std::string_view chosen;
  for (const GgufSplit& split : gguf_splits()) {
    PreTokenizer splitter;
    if (state.drops_leading_space)
      splitter.steps.emplace_back(PreTokenizer::Prefix{" ", /*only_at_start=*/true});
    for (const std::string_view pattern : split.patterns) {
      if (!pattern.empty()) splitter.steps.emplace_back(PreTokenizer::Split{Pattern(pattern, kWritten)});
    }
    splitter.steps.emplace_back(PreTokenizer::ToByteAlphabet{});
    if (sample_words(splitter) == wanted &&
        (chosen.empty() || split.ignore_merges == state.model.ignore_merges))
      chosen = split.names.substr(0, split.names.find(' '));
  }
  return std::string(chosen.empty() ? "gpt-2" : chosen);
}

Tokenizer read_back(const WrittenVocabulary& file) {
  return Tokenizer::from_gguf({.model = file.model,
                               .pre = file.pre,
                               .tokens = {file.tokens.begin(), file.tokens.end()},
                               .merges = {file.merges.begin(), file.merges.end()},
                               .scores = file.scores,
                               .token_types = file.token_types,
                               .unknown_id = file.unknown_id,
                               .nfc = file.nfc,
                               .lowercase = file.lowercase,
                               .strip_accents = file.strip_accents},
                              kWritten, {.add_space_prefix = file.add_space_prefix});
}

}  // namespace

WrittenVocabulary Tokenizer::to_gguf(int32_t size, bool by_merges) const {
  const State& state = *state_;
  const auto normalised = [&](std::string_view text) { return state.normalizer.apply(text, {}); };
  WrittenVocabulary file{.pre = "default",
                         .nfc = normalised("e\u0301") == "\u00e9",
                         .lowercase = normalised("A") == "a",
                         .strip_accents = normalised("\u00e9") == "e",
                         .add_space_prefix = state.drops_leading_space};
  write_tokens(state, size, file);
  const auto& steps = state.pre_tokenizer.steps;
  const auto is_byte_level = [](const auto& step) {
    return std::holds_alternative<PreTokenizer::ToByteAlphabet>(step);
  };
  if (state.word_piece) {
    file.model = "bert";
  } else if (std::any_of(steps.begin(), steps.end(), is_byte_level)) {
    file.model = "gpt2";
    file.pre = choose_split(state);
    write_merges(state, size, file);
  } else if (by_merges && state.model.scores.empty()) {
    file.model = file.pre = "gemma4";
    write_merges(state, size, file);
  } else {
    file.model = "llama";
    write_scores(state, size, file);
  }
  file.exact = read_back(file).encode(kSample) == encode(kSample);
  return file;
}

}  // namespace isotone
