// Builds a tokenizer from the tokenizer.ggml.* entries of a GGUF file.
#include "base/fail.h"
#include "text/tokenizer/byte_alphabet.h"
#include "text/tokenizer/gguf_splits.h"
#include "text/tokenizer/state.h"
#include "text/tokenizer/word_piece_stages.h"

namespace isotone {
namespace {

TokenType type_of(const GgufVocabulary& file, int32_t id) {
  return file.token_types.empty() ? TokenType::normal : static_cast<TokenType>(file.token_types[id]);
}

bool is_added(TokenType type) {
  return type == TokenType::unknown || type == TokenType::control || type == TokenType::user_defined;
}

void check_length(const GgufVocabulary& file, std::string_view source, std::string_view key, size_t length) {
  if (length == file.tokens.size()) return;
  fail("{}: tokenizer.ggml.{} has {} entries for {} tokens; convert the model again", source, key, length,
       file.tokens.size());
}

void check(const GgufVocabulary& file, std::string_view source) {
  if (file.tokens.empty() || file.tokens.size() > kMaxVocabularySize) {
    fail("{}: tokenizer.ggml.tokens has {} entries, and must have 1 to {}; convert the model again", source,
         file.tokens.size(), kMaxVocabularySize);
  }
  if (!file.token_types.empty()) check_length(file, source, "token_type", file.token_types.size());
  if (file.unknown_id && (*file.unknown_id < 0 || *file.unknown_id >= std::ssize(file.tokens))) {
    fail("{}: tokenizer.ggml.unknown_token_id is {}, but there are {} tokens; convert the model again",
         source, *file.unknown_id, file.tokens.size());
  }
}

MergeTable read_merges(const GgufVocabulary& file, const Vocabulary& vocabulary, std::string_view source) {
  MergeTable table(vocabulary);
  for (const std::string_view merge : file.merges) {
    const size_t space = merge.find(' ', 1);
    if (space == std::string_view::npos) {
      fail("{}: tokenizer.ggml.merges has {:?}, which is not two tokens; convert the model again", source,
           merge.substr(0, 80));
    }
    // Converters respell added tokens, which leaves sound files with merges that can never apply.
    table.add(vocabulary, merge.substr(0, space), merge.substr(space + 1));
  }
  return table;
}

void read_byte_level(const GgufVocabulary& file, std::string_view source, Tokenizer::State& state) {
  const GgufSplit* split = find_gguf_split(file.pre.empty() ? "default" : file.pre);
  if (split == nullptr) {
    fail("{}: tokenizer.ggml.pre is {:?}, which is not supported; use the model's Hugging Face folder",
         source, file.pre);
  }
  auto& steps = state.pre_tokenizer.steps;
  if (state.drops_leading_space) steps.emplace_back(PreTokenizer::Prefix{" ", /*only_at_start=*/true});
  for (const std::string_view pattern : split->patterns) {
    if (!pattern.empty()) steps.emplace_back(PreTokenizer::Split{Pattern(pattern, source)});
  }
  steps.emplace_back(PreTokenizer::ToByteAlphabet{});

  state.vocabulary = Vocabulary(file.tokens, [&](std::string& bytes, int32_t id) {
    if (is_added(type_of(file, id))) {
      bytes += file.tokens[id];
    } else if (type_of(file, id) != TokenType::unused) {
      append_from_byte_alphabet(bytes, file.tokens[id]);
    }
  });
  state.model.merges = read_merges(file, state.vocabulary, source);
  state.model.ignore_merges = split->ignore_merges;
}

void read_sentencepiece(const GgufVocabulary& file, std::string_view source, Tokenizer::State& state) {
  if (!file.scores.empty()) check_length(file, source, "scores", file.scores.size());
  if (state.drops_leading_space) state.normalizer.steps.emplace_back(Normalizer::Prepend{" "});
  state.pre_tokenizer.steps.emplace_back(PreTokenizer::MarkSpaces{std::string(kSpaceMark)});

  state.vocabulary = Vocabulary(file.tokens, [&](std::string& bytes, int32_t id) {
    if (const std::optional<char> byte = parse_byte_token(file.tokens[id])) {
      bytes += *byte;
    } else if (type_of(file, id) == TokenType::control) {
      bytes += file.tokens[id];
    } else if (type_of(file, id) != TokenType::unused) {
      bytes += replace_all(file.tokens[id], kSpaceMark, " ", Growth(file.tokens[id].size()));
    }
  });
  if (file.model == "llama") {
    state.model.scores = file.scores;
    state.model.scores.resize(file.tokens.size());
  } else {
    if (file.merges.empty()) fail("{}: tokenizer.ggml.merges is missing; convert the model again", source);
    state.model.merges = read_merges(file, state.vocabulary, source);
  }
  state.model.byte_fallback = true;
  state.model.unknown_id = file.unknown_id.value_or(state.vocabulary.find("<unk>"));
  state.model.fuse_unknown = true;
  state.pre_tokenizer.cut_at_space_marks(state.vocabulary, source);
}

// The file marks the tokens that start a word, where WordPiece marks those that continue one.
void read_word_piece(const GgufVocabulary& file, std::string_view source, Tokenizer::State& state) {
  WordPieceOptions options;
  std::vector<std::string> spellings;
  for (int32_t id = 0; id < std::ssize(file.tokens); ++id) {
    const std::string_view token = file.tokens[id];
    if (token.starts_with(kSpaceMark)) {
      spellings.emplace_back(token.substr(kSpaceMark.size()));
    } else {
      spellings.push_back((is_added(type_of(file, id)) ? "" : options.continuation) + std::string(token));
    }
  }
  TokenDecoder decoder;
  add_word_joining(options.continuation, /*tidy=*/true, decoder);
  state.vocabulary =
      Vocabulary(std::vector<std::string_view>(spellings.begin(), spellings.end()),
                 [&](std::string& bytes, int32_t id) { decoder.append(bytes, spellings[id]); });
  options.unknown_id = file.unknown_id.value_or(state.vocabulary.find("[UNK]"));
  state.word_piece.emplace(options, state.vocabulary, source);
  add_word_cleaning({.strip_accents = file.strip_accents, .lowercase = file.lowercase}, source,
                    state.normalizer);
  add_word_splits(source, state.pre_tokenizer);
  state.drops_leading_space = true;
  const int32_t start = state.vocabulary.find("[CLS]");
  const int32_t separator = state.vocabulary.find("[SEP]");
  if (start == kNoToken || separator == kNoToken) return;
  state.pair = {{.id = start},
                {.kind = PairPart::Kind::first_text},
                {.id = separator},
                {.kind = PairPart::Kind::second_text, .segment = 1},
                {.id = separator, .segment = 1}};
}

// GGUF does not record which tokens take the white space after them. The one vocabulary whose turn
// markers do is known by its placeholders.
bool markers_strip_right(const GgufVocabulary& file, const Vocabulary& vocabulary) {
  return file.model == "llama" && vocabulary.find("<|placeholder1|>") != kNoToken;
}

void read_added_tokens(const GgufVocabulary& file, std::string_view source, Tokenizer::State& state) {
  const bool strip = markers_strip_right(file, state.vocabulary);
  std::vector<AddedToken> added;
  for (int32_t id = 0; id < state.vocabulary.size(); ++id) {
    if (!is_added(type_of(file, id))) continue;
    const bool special = type_of(file, id) != TokenType::user_defined;
    const std::string_view text = state.vocabulary.spelling(id);
    const bool is_marker = text != "<unk>" && text != "<s>" && text != "<|endoftext|>";
    added.push_back(
        {.text = std::string(text), .id = id, .special = special, .strip_right = strip && is_marker});
    if (special) state.vocabulary.mark_special(id);
  }
  state.raw_tokens = AddedTokens(std::move(added), source);
}

}  // namespace

Tokenizer Tokenizer::from_gguf(const GgufVocabulary& vocabulary, std::string_view source,
                               const TokenizerOptions& options) {
  const std::string_view model = vocabulary.model;
  if (model != "gpt2" && model != "llama" && model != "gemma4" && model != "bert") {
    fail(R"({}: tokenizer.ggml.model is {:?}, and only "gpt2", "llama", "gemma4" and "bert" are supported)",
         source, model);
  }
  check(vocabulary, source);
  auto state = std::make_shared<State>();
  state->drops_leading_space = options.add_space_prefix.value_or(model == "llama");
  if (vocabulary.nfc) state->normalizer.steps.emplace_back(Normalizer::UnicodeForm{.composed = true});
  if (model == "gpt2") {
    read_byte_level(vocabulary, source, *state);
  } else if (model == "bert") {
    read_word_piece(vocabulary, source, *state);
  } else {
    read_sentencepiece(vocabulary, source, *state);
  }
  read_added_tokens(vocabulary, source, *state);
  return Tokenizer(std::move(state));
}

}  // namespace isotone
