// Tokens, or the rests of tokens, arranged by their bytes, so that a shared beginning is tried once.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace isotone::grammar {

// Bit `id % 64` of word `id / 64` says whether a token is allowed.
using Mask = std::vector<uint64_t>;

inline bool is_allowed(const Mask& mask, int32_t id) { return (mask[id / 64] >> (id % 64) & 1) != 0; }
inline void allow(Mask& mask, int32_t id) { mask[id / 64] |= uint64_t{1} << (id % 64); }
inline void forbid(Mask& mask, int32_t id) { mask[id / 64] &= ~(uint64_t{1} << (id % 64)); }

class TokenTree {
 public:
  struct Token {
    int32_t id = 0;
    uint32_t characters = 0;  // of a rest: how many came before it
  };

  struct Entry {
    std::string_view bytes;  // at least one
    Token token;
  };

  // A node's descendants follow it.
  struct Node {
    uint32_t end = 0;  // the first node that is not one
    uint32_t first_token = 0;
    uint32_t depth : 24 = 0;  // 0 for a first byte
    uint32_t byte : 8 = 0;
  };

  explicit TokenTree(std::vector<Entry> entries = {});

  uint32_t size() const { return static_cast<uint32_t>(nodes_.size() - 1); }
  const Node& operator[](uint32_t node) const { return nodes_[node]; }
  // Those that end at a node, and those that pass it too.
  std::span<const Token> tokens_at(uint32_t node) const { return tokens_between(node, node + 1); }
  std::span<const Token> tokens_under(uint32_t node) const { return tokens_between(node, nodes_[node].end); }
  size_t longest() const { return longest_; }
  size_t memory_bytes() const { return nodes_.size() * sizeof(Node) + tokens_.size() * sizeof(Token); }

 private:
  std::span<const Token> tokens_between(uint32_t first, uint32_t end) const {
    return {tokens_.data() + nodes_[first].first_token, tokens_.data() + nodes_[end].first_token};
  }

  std::vector<Node> nodes_;  // and one more, which marks the end
  std::vector<Token> tokens_;
  size_t longest_ = 0;
};

}  // namespace isotone::grammar
