// Which basis row each position of a basis store uses: integers only, for any backend. A row belongs to
// the ordinary block that holds its token's first occurrence, and never changes once it is filled. So rows
// follow pages wherever they are shared, copied, cut back or saved, and the scheduler knows nothing of them.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "program/step.h"

namespace isotone {

class BasisIndex {
 public:
  // By position in the block.
  struct Block {
    Block();
    std::array<int32_t, kBlockPositions> tokens;
    std::array<int32_t, kBlockPositions> rows;  // -1 unless the position is its token's first
  };

  // Records the step's tokens, and gives a row to each that is new to its sequence.
  void begin(const Step& step);
  // For one of that step's sequences, the row of every position up to its last.
  std::span<const int32_t> rows_of(size_t sequence) const;
  // Whether that step's token must fill its row.
  bool is_first(int token_index) const { return firsts_[token_index]; }
  // Rows are numbered below this, which never passes the positions of the blocks that have been used.
  int32_t row_limit() const { return static_cast<int32_t>(holders_.size()); }

  // The copy shares the rows.
  void copy_block(int32_t from, int32_t to);
  const Block& block(int32_t index) { return at(index); }
  // Makes a block like `saved`, but with new rows, which the caller fills.
  const Block& restore(int32_t index, const Block& saved);

 private:
  Block& at(int32_t index);
  void clear(Block& block, int first_slot);
  int32_t allocate();
  int32_t& row_of_token(int32_t token);

  std::vector<Block> blocks_;
  std::vector<int> holders_;  // by row: how many blocks have it
  std::vector<int32_t> free_rows_;
  std::vector<int32_t> token_rows_;  // for the sequence in hand, and otherwise all -1
  std::vector<int32_t> rows_;        // of the step's sequences, end to end
  std::vector<size_t> starts_;       // where each begins in rows_, and where the last ends
  std::vector<bool> firsts_;
};

}  // namespace isotone
