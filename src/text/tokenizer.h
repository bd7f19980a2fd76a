// Text to token ids and back, for byte-level BPE, SentencePiece-style BPE and WordPiece.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace isotone {

// The `tokenizer.ggml.*` entries of a GGUF file. The views need to outlive only from_gguf().
struct GgufVocabulary {
  std::string_view model;  // "gpt2", "llama", "gemma4" or "bert"
  std::string_view pre;    // names the pre-tokenizer; may be empty
  std::vector<std::string_view> tokens;
  std::vector<std::string_view> merges;
  std::vector<float> scores;
  std::vector<int32_t> token_types;
  std::optional<int32_t> unknown_id;
  // The `normalizer.*` entries. Only WordPiece reads the last two.
  bool nfc = false;
  bool lowercase = true;
  bool strip_accents = true;
};

// The same entries, for a file that is being written.
struct WrittenVocabulary {
  std::string model;
  std::string pre;
  std::vector<std::string> tokens;
  std::vector<std::string> merges;
  std::vector<float> scores;
  std::vector<int32_t> token_types;
  std::optional<int32_t> unknown_id;
  bool nfc = false;
  bool lowercase = false;
  bool strip_accents = false;
  bool add_space_prefix = false;
  bool exact = true;  // it encodes a varied sample of text as the tokenizer does
};

// Two runs of bytes that become one token.
struct ByteMerge {
  std::string left;
  std::string right;
};

struct TokenizerOptions {
  // Whether text gets a leading space; unset for the tokenizer's own rule.
  std::optional<bool> add_space_prefix;
};

// Bytes [begin, end) of a text.
struct TextRange {
  size_t begin = 0;
  size_t end = 0;
};

struct SegmentedIds {
  std::vector<int32_t> ids;
  std::vector<int32_t> segments;  // for each id, its token type
};

// Immutable, cheap to copy, and safe from many threads. Errors name `source`.
class Tokenizer {
 public:
  static Tokenizer from_json(std::string_view text, std::string_view source,
                             const TokenizerOptions& options = {});
  static Tokenizer from_byte_merges(std::span<const ByteMerge> merges, std::string_view source,
                                    const TokenizerOptions& options = {});
  static Tokenizer from_gguf(const GgufVocabulary& vocabulary, std::string_view source,
                             const TokenizerOptions& options = {});

  // Adds no BOS or EOS. The text of a special token becomes that token, unless it overlaps one of
  // the sorted `literal` ranges. Bytes that are not UTF-8 are read as U+FFFD.
  std::vector<int32_t> encode(std::string_view text, std::span<const TextRange> literal = {}) const;
  // Valid UTF-8, special tokens included. Throws on an id outside the vocabulary.
  std::string decode(std::span<const int32_t> ids) const;

  int32_t size() const;
  std::optional<int32_t> find(std::string_view token) const;
  // The bytes that a token adds in the middle of a text; they may end inside a character.
  std::string_view bytes(int32_t id) const;
  bool is_special(int32_t id) const;
  // Whether encoding puts a space in front of a text, for decoding to drop.
  bool drops_leading_space() const;

  // The ids that tokenizer.json's post-processor puts before and after a text.
  std::span<const int32_t> prefix_ids() const;
  std::span<const int32_t> suffix_ids() const;
  // Two encoded texts in the post-processor's template for a pair. Without one they follow each other.
  SegmentedIds join_pair(std::span<const int32_t> first, std::span<const int32_t> second) const;

  // With exactly `size` tokens. A SentencePiece vocabulary ranks its merges by scores, unless `by_merges`.
  WrittenVocabulary to_gguf(int32_t size, bool by_merges) const;

  struct State;

 private:
  explicit Tokenizer(std::shared_ptr<const State> state);

  std::shared_ptr<const State> state_;
};

}  // namespace isotone
