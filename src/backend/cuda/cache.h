// What sequences keep in GPU memory: blocks of keys and values, each of which holds every layer of its
// pool, and slots of recurrent state.
#pragma once

#include <map>
#include <vector>

#include "backend/cuda/cache_sizes.h"
#include "backend/cuda/device.h"
#include "program/basis_index.h"

namespace isotone::cuda {

// Numbered blocks of one size, whose memory is taken as they are first used.
class BlockPool {
 public:
  // Their numbers stay below `count`.
  BlockPool(Device& device, int64_t count) : device_(device), count_(count) {}

  // Makes every block larger, before any is used. Returns where in a block the new bytes lie.
  int64_t widen(int64_t bytes);
  int64_t block_bytes() const { return block_bytes_; }

  std::byte* address(int32_t block);
  void copy(int32_t from, int32_t to);

 private:
  Device& device_;
  int64_t count_;
  int64_t block_bytes_ = 0;
  std::map<int64_t, Buffer> slabs_;  // by their first block
};

class Cache {
 public:
  Cache(Device& device, const Program& program, const ExecutorOptions& options);

  const LayerPlace& layer(int index) const { return layout_.layers[index]; }
  bool has_basis() const { return layout_.basis_row_bytes > 0; }
  // Of a row that basis_index has given out.
  std::byte* basis_row(int32_t row);

  // As Executor's.
  void copy_block(int32_t from, int32_t to);
  int64_t part_bytes(CachePart part) const;
  void export_part(CachePart part, int32_t index, std::span<std::byte> bytes);
  void import_part(CachePart part, int32_t index, std::span<const std::byte> bytes);
  void read_range(int cache_layer, const StepSequence& range, std::span<float> keys, std::span<float> values);

  // In floats from the start of a slot.
  int64_t state_offset(int state_layer) const { return state_offsets_[state_layer]; }

  BlockPool blocks, window_blocks, states;
  BasisIndex basis_index;

 private:
  BlockPool& pool_of(CachePart part);

  Device& device_;
  CacheLayout layout_;
  BlockPool basis_pool_;  // of groups of kBlockPositions rows
  std::vector<std::byte*> basis_groups_;
  std::vector<int64_t> state_offsets_;
};

}  // namespace isotone::cuda
