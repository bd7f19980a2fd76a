// Keys and values in GPU memory. A block holds every layer, and memory is taken as blocks are first used.
#pragma once

#include <map>
#include <vector>

#include "backend/cuda/device.h"
#include "program/program.h"

namespace isotone::cuda {

class Cache {
 public:
  Cache(Device& device, const Program& program, DType type);

  // Without its list of blocks, which each step has.
  CacheView layer(int index) const { return layers_[index]; }
  std::byte* address(int32_t block);
  int64_t block_bytes() const { return block_bytes_; }
  void copy_block(int32_t from, int32_t to);
  // How many blocks there is room for, with `spare_bytes` left over. Throws if fewer than `least`.
  int64_t room(int64_t spare_bytes, int64_t least) const;

 private:
  Device& device_;
  std::vector<CacheView> layers_;
  int64_t block_bytes_ = 0;
  int64_t slab_blocks_ = 1;
  std::map<int64_t, Buffer> slabs_;
};

}  // namespace isotone::cuda
