// The rows of a basis store: [group of rows, layer, KV head, row], resident only as far as there are
// distinct tokens. With them go the factors that turn a basis key to each position.
#pragma once

#include <functional>
#include <vector>

#include "backend/cpu/kernel_set.h"
#include "program/basis_index.h"
#include "program/executor.h"
#include "program/kv_codec.h"
#include "system/pages.h"

namespace isotone::cpu {

class BasisRows {
 public:
  BasisRows(const Program& program, int cache_blocks);

  void begin(const Step& step);
  // For the step's row `token_index`, which is at `position` of the step's sequence number `sequence`.
  HeadBasis head(int layer, int kv_head, size_t sequence, int position, int token_index) const;
  // Without its queries and scratch.
  BasisJob job(int layer, int kv_head, size_t sequence) const;

  void copy_block(int32_t from, int32_t to) { index_.copy_block(from, to); }
  // A saved block has room for a row at every position.
  int64_t saved_bytes() const;
  void save(int32_t block, std::span<std::byte> bytes);
  void restore(int32_t block, std::span<const std::byte> bytes);
  // The most memory that each block of the cache can need here.
  int64_t most_block_bytes() const;

 private:
  struct Layer {
    int64_t offset;  // within a group, in f16 values
    int kv_heads;
    int row_size;  // of a head
    int turn;      // index into turns_
  };
  struct Turns {
    Rotary rotary;
    Pages factors;  // [block, pair, cosines then sines, position]

    int pairs() const { return static_cast<int>(rotary.frequencies.size()); }
    float* of_block(int block) const;
    void fill(int block) const;
  };

  uint16_t* row(const Layer& layer, int kv_head, int32_t index) const;
  // Calls use(a head's part of a row, its place in a saved block).
  void for_each_piece(const BasisIndex::Block& block,
                      const std::function<void(std::span<std::byte>, size_t)>& use) const;

  std::vector<Layer> layers_;
  std::vector<Turns> turns_;
  int turned_blocks_ = 0;
  int64_t group_size_ = 0;  // in f16 values
  Pages memory_;
  BasisIndex index_;
};

}  // namespace isotone::cpu
