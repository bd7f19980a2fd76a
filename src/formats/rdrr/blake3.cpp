#include "formats/rdrr/blake3.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace isotone {
namespace {

using Chain = RdrrBlake3::Chain;
using Block = RdrrBlake3::Block;

constexpr Chain kInitial{0x6A09E667, 0xBB67AE85, 0x3C6EF372, 0xA54FF53A,
                         0x510E527F, 0x9B05688C, 0x1F83D9AB, 0x5BE0CD19};
constexpr uint32_t kBlockBytes = sizeof(Block);
constexpr uint64_t kChunkBlocks = 16;
constexpr uint32_t kChunkStart = 1;
constexpr uint32_t kChunkEnd = 2;
constexpr uint32_t kParent = 4;
constexpr uint32_t kRoot = 8;

// The order in which each round reads the block's words.
constexpr auto kSchedule = [] {
  constexpr std::array<uint8_t, 16> kPermutation{2, 6, 3, 10, 7, 0, 4, 13, 1, 11, 12, 5, 9, 14, 15, 8};
  std::array<std::array<uint8_t, 16>, 7> schedule{};
  for (size_t round = 0; round < schedule.size(); ++round) {
    for (uint8_t i = 0; i < 16; ++i)
      schedule[round][i] = round == 0 ? i : schedule[round - 1][kPermutation[i]];
  }
  return schedule;
}();

[[gnu::always_inline]] inline void mix(uint32_t& a, uint32_t& b, uint32_t& c, uint32_t& d, uint32_t first,
                                       uint32_t second) {
  a += b + first;
  d = (d ^ a) >> 16 | (d ^ a) << 16;
  c += d;
  b = (b ^ c) >> 12 | (b ^ c) << 20;
  a += b + second;
  d = (d ^ a) >> 8 | (d ^ a) << 24;
  c += d;
  b = (b ^ c) >> 7 | (b ^ c) << 25;
}

// The inputs of one compression.
struct Node {
  Chain chain = kInitial;
  Block block{};
  uint64_t counter = 0;
  uint32_t bytes = kBlockBytes;
  uint32_t flags = 0;
};

Block compress(const Node& node) {
  Block state;
  std::copy(node.chain.begin(), node.chain.end(), state.begin());
  std::copy(kInitial.begin(), kInitial.end(), state.begin() + 8);
  uint32_t* v = state.data();
  v[12] ^= static_cast<uint32_t>(node.counter);
  v[13] ^= static_cast<uint32_t>(node.counter >> 32);
  v[14] ^= node.bytes;
  v[15] ^= node.flags;
  const uint32_t* words = node.block.data();
#pragma GCC unroll 7
  for (const auto& round : kSchedule) {
    const uint8_t* order = round.data();
    mix(v[0], v[4], v[8], v[12], words[order[0]], words[order[1]]);
    mix(v[1], v[5], v[9], v[13], words[order[2]], words[order[3]]);
    mix(v[2], v[6], v[10], v[14], words[order[4]], words[order[5]]);
    mix(v[3], v[7], v[11], v[15], words[order[6]], words[order[7]]);
    mix(v[0], v[5], v[10], v[15], words[order[8]], words[order[9]]);
    mix(v[1], v[6], v[11], v[12], words[order[10]], words[order[11]]);
    mix(v[2], v[7], v[8], v[13], words[order[12]], words[order[13]]);
    mix(v[3], v[4], v[9], v[14], words[order[14]], words[order[15]]);
  }
  return state;
}

Chain fold(const Node& node) {
  const Block state = compress(node);
  Chain chain;
  for (size_t i = 0; i < chain.size(); ++i) chain[i] = state[i] ^ state[i + 8];
  return chain;
}

Node parent_of(const Chain& left, const Chain& right) {
  Node parent{.flags = kParent};
  std::copy(right.begin(), right.end(), std::copy(left.begin(), left.end(), parent.block.begin()));
  return parent;
}

uint32_t flags_of_block(uint64_t index) {
  const uint64_t place = index % kChunkBlocks;
  return (place == 0 ? kChunkStart : 0) | (place == kChunkBlocks - 1 ? kChunkEnd : 0);
}

}  // namespace

RdrrBlake3::RdrrBlake3() : chain_(kInitial) {}

void RdrrBlake3::add(std::string_view bytes) {
  while (!bytes.empty()) {
    if (block_bytes_ == kBlockBytes) absorb_block();
    const size_t size = std::min<size_t>(bytes.size(), kBlockBytes - block_bytes_);
    std::memcpy(reinterpret_cast<char*>(block_.data()) + block_bytes_, bytes.data(), size);
    block_bytes_ += size;
    bytes.remove_prefix(size);
  }
}

void RdrrBlake3::absorb_block() {
  chain_ = fold({.chain = chain_,
                 .block = block_,
                 .counter = blocks_ / kChunkBlocks,
                 .flags = flags_of_block(blocks_)});
  block_ = {};
  block_bytes_ = 0;
  if (++blocks_ % kChunkBlocks != 0) return;
  Chain subtree = std::exchange(chain_, kInitial);
  for (uint64_t chunks = blocks_ / kChunkBlocks; chunks % 2 == 0; chunks /= 2) {
    subtree = fold(parent_of(subtrees_.back(), subtree));
    subtrees_.pop_back();
  }
  subtrees_.push_back(subtree);
}

std::array<uint8_t, 32> RdrrBlake3::finish() const {
  Node node{.chain = chain_,
            .block = block_,
            .counter = blocks_ / kChunkBlocks,
            .bytes = block_bytes_,
            .flags = flags_of_block(blocks_) | kChunkEnd};
  for (auto left = subtrees_.rbegin(); left != subtrees_.rend(); ++left) node = parent_of(*left, fold(node));
  node.flags |= kRoot;
  std::array<uint8_t, 32> digest{};
  std::memcpy(digest.data(), compress(node).data(), digest.size());
  return digest;
}

}  // namespace isotone
