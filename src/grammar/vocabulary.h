// A tokenizer's tokens as grammars need them. Nearly any token fits inside a text, so trying them all at each
// step would be slow. What they do from one state of a text is therefore worked out once, and kept.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "grammar/recent.h"
#include "grammar/text/text_leaf.h"
#include "grammar/token_tree.h"
#include "text/tokenizer.h"

namespace isotone::grammar {

// The tokens that can go on from one state of a text.
class TextTokens {
 public:
  struct Cost {
    int32_t id;
    uint32_t characters;  // the token's own, and those that the text then still needs
  };

  TextTokens(std::span<const Cost> inside, size_t mask_words, bool limited, TokenTree leaving);

  // Allows those that stay inside the text, when it has room for so many more characters.
  void allow_inside(uint32_t room, Mask& mask) const;
  // What is left of those within which the text may end.
  const TokenTree& leaving() const { return leaving_; }
  // How many there are of both kinds, which is about the work of finding them.
  size_t size() const { return size_; }
  size_t memory_bytes() const;

 private:
  std::vector<Cost> listed_;  // all, if they are few; otherwise those too costly for extra_costs_
  Mask inside_;
  uint32_t least_cost_ = kUnbounded;
  uint32_t most_cost_ = 0;
  std::vector<uint8_t> extra_costs_;  // by id, above least_cost_; only where the length is limited
  TokenTree leaving_;
  size_t size_;
};

// Safe from many threads.
class Vocabulary {
 public:
  explicit Vocabulary(Tokenizer tokenizer);

  const Tokenizer& tokenizer() const { return tokenizer_; }
  // All but the special tokens and those without bytes.
  const TokenTree& tree() const { return tree_; }
  size_t mask_words() const { return (tokenizer_.size() + 63) / 64; }

  // `following` has the bytes that can come after the text.
  std::shared_ptr<const TextTokens> text_tokens(const TextLeaf& text, const Progress& progress,
                                                const ByteSet& following) const;

 private:
  struct Key {
    TextSet set;
    Spelling spelling;
    bool limited;
    Progress progress;  // without its count
    ByteSet following;

    bool operator==(const Key& other) const;
  };

  struct KeyHash {
    size_t operator()(const Key& key) const;
  };

  std::shared_ptr<const TextTokens> walk(const TextLeaf& text, const Key& key) const;

  Tokenizer tokenizer_;
  TokenTree tree_;
  mutable Recent<Key, std::shared_ptr<const TextTokens>, KeyHash> texts_;
};

}  // namespace isotone::grammar
