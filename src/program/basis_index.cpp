#include "program/basis_index.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"

namespace isotone {

BasisIndex::Block::Block() : tokens{} { rows.fill(-1); }

void BasisIndex::begin(const Step& step) {
  rows_.clear();
  starts_.assign(1, 0);
  firsts_.clear();
  for (const StepSequence& sequence : step.sequences) {
    const int end = sequence.first_position + sequence.rows;
    for (int position = 0; position < end; ++position) {
      Block& block = at(sequence.blocks[position / kBlockPositions]);
      const int slot = position % kBlockPositions;
      const int row = position - sequence.first_position;
      if (row == 0 || (row > 0 && slot == 0)) clear(block, slot);
      if (row >= 0) block.tokens[slot] = step.tokens[sequence.first_row + row];
      int32_t& basis_row = row_of_token(block.tokens[slot]);
      if (row >= 0) firsts_.push_back(basis_row < 0);
      if (basis_row < 0 && block.rows[slot] < 0) block.rows[slot] = allocate();
      if (basis_row < 0) basis_row = block.rows[slot];
      rows_.push_back(basis_row);
    }
    starts_.push_back(rows_.size());
    for (int position = 0; position < end; ++position)
      token_rows_[blocks_[sequence.blocks[position / kBlockPositions]].tokens[position % kBlockPositions]] =
          -1;
  }
}

std::span<const int32_t> BasisIndex::rows_of(size_t sequence) const {
  return std::span(rows_).subspan(starts_[sequence], starts_[sequence + 1] - starts_[sequence]);
}

void BasisIndex::copy_block(int32_t from, int32_t to) {
  const Block source = at(from);
  for (const int32_t row : source.rows) {
    if (row >= 0) ++holders_[row];
  }
  clear(at(to), 0);
  at(to) = source;
}

const BasisIndex::Block& BasisIndex::restore(int32_t index, const Block& saved) {
  constexpr int32_t kLargestVocabulary = 1 << 24;
  for (const int32_t token : saved.tokens) {
    if (token < 0 || token >= kLargestVocabulary)
      fail("a saved block names the token {}; delete the folder", token);
  }
  Block& block = at(index);
  clear(block, 0);
  block.tokens = saved.tokens;
  for (int slot = 0; slot < kBlockPositions; ++slot) {
    if (saved.rows[slot] >= 0) block.rows[slot] = allocate();
  }
  return block;
}

BasisIndex::Block& BasisIndex::at(int32_t index) {
  if (index >= std::ssize(blocks_)) blocks_.resize(index + 1);
  return blocks_[index];
}

void BasisIndex::clear(Block& block, int first_slot) {
  // Last first, so that rows are handed out again in their old order.
  for (int slot = kBlockPositions - 1; slot >= first_slot; --slot) {
    const int32_t row = std::exchange(block.rows[slot], -1);
    if (row >= 0 && --holders_[row] == 0) free_rows_.push_back(row);
  }
}

int32_t BasisIndex::allocate() {
  if (free_rows_.empty()) {
    holders_.push_back(1);
    return row_limit() - 1;
  }
  const int32_t row = free_rows_.back();
  free_rows_.pop_back();
  holders_[row] = 1;
  return row;
}

int32_t& BasisIndex::row_of_token(int32_t token) {
  if (token >= std::ssize(token_rows_)) token_rows_.resize(token + 1, -1);
  return token_rows_[token];
}

}  // namespace isotone
