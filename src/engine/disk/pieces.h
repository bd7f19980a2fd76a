// How a prefix is cut into entries on disk. Each is one block, window block or state slot, and its key
// stands for every token up to its end, so conversations with a common start share entries.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "cache/sequence_state.h"
#include "program/executor.h"

namespace isotone {

struct Piece {
  CachePart part = CachePart::block;
  int end = 0;  // the position after its last; a block may be filled only in part

  // Its number in the executor's pool.
  int32_t place(const PageTable& table, const SequenceState& state) const;
};

// The blocks that hold positions [begin, end).
std::vector<Piece> block_pieces(int begin, int end);
// What else a sequence needs to go on from `position`. The last is needed from no other position.
std::vector<Piece> state_pieces(const StateShape& shape, int position);

class PieceKeys {
 public:
  // `root` stands for all else that decides the bits: the model and its numerics. `variant` stands for
  // any adapters. `tokens` must outlive this.
  PieceKeys(const std::string& root, std::string variant, std::span<const int32_t> tokens);

  std::span<const int32_t> tokens() const { return tokens_; }
  const std::string& variant() const { return variant_; }
  std::string operator()(const Piece& piece) const;

 private:
  std::string variant_;
  std::span<const int32_t> tokens_;
  std::vector<std::string> chain_;  // the root, and then the key of each whole block
};

}  // namespace isotone
