#include "engine/disk/pieces.h"

#include <algorithm>

#include "engine/disk/identity.h"

namespace isotone {
namespace {

int block_of(const Piece& piece) { return (piece.end - 1) / kBlockPositions; }

std::vector<Piece> cut(CachePart part, int begin, int end) {
  std::vector<Piece> pieces;
  for (int first = begin / kBlockPositions * kBlockPositions; first < end; first += kBlockPositions)
    pieces.push_back({.part = part, .end = std::min(first + kBlockPositions, end)});
  return pieces;
}

}  // namespace

int32_t Piece::place(const PageTable& table, const SequenceState& state) const {
  if (part == CachePart::state) return state.slot();
  return (part == CachePart::block ? table.blocks() : state.window_blocks())[block_of(*this)];
}

std::vector<Piece> block_pieces(int begin, int end) {
  return begin < end ? cut(CachePart::block, begin, end) : std::vector<Piece>();
}

std::vector<Piece> state_pieces(const StateShape& shape, int position) {
  std::vector<Piece> pieces;
  if (shape.window > 0) pieces = cut(CachePart::window_block, shape.first_seen(position), position);
  if (shape.slots > 0) pieces.push_back({.part = CachePart::state, .end = position});
  return pieces;
}

PieceKeys::PieceKeys(const std::string& root, std::string variant, std::span<const int32_t> tokens)
    : variant_(std::move(variant)),
      tokens_(tokens),
      chain_{variant_.empty() ? root : key_of(root + variant_)} {
  for (int end = kBlockPositions; end <= std::ssize(tokens); end += kBlockPositions)
    chain_.push_back((*this)({.end = end}));
}

std::string PieceKeys::operator()(const Piece& piece) const {
  const size_t block = block_of(piece);
  const std::span<const int32_t> own = tokens_.first(piece.end).subspan(block * kBlockPositions);
  std::string text = chain_[block] + static_cast<char>(piece.part);
  return key_of(text.append(reinterpret_cast<const char*>(own.data()), own.size_bytes()));
}

}  // namespace isotone
