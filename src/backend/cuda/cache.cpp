#include "backend/cuda/cache.h"

#include <algorithm>
#include <utility>

#include "backend/cuda/sizes.h"
#include "base/arithmetic.h"
#include "base/fail.h"

namespace isotone::cuda {

int64_t BlockPool::widen(int64_t bytes) { return std::exchange(block_bytes_, block_bytes_ + bytes); }

std::byte* BlockPool::address(int32_t block) {
  if (block_bytes_ == 0) return nullptr;
  if (block >= count_) fail("the GPU's cache has {} blocks, and none numbered {}", count_, block);
  const int64_t together = slab_blocks(block_bytes_);
  const int64_t first = block - block % together;
  // New memory is zero, as the padding of heads and the unwritten part of a block must be.
  Buffer& slab = slabs_.try_emplace(first, device_, "more of the cache").first->second;
  slab.reserve(std::min(together, count_ - first) * block_bytes_);
  return slab.data() + (block - first) * block_bytes_;
}

void BlockPool::copy(int32_t from, int32_t to) {
  if (block_bytes_ == 0) return;
  check(
      cudaMemcpyAsync(address(to), address(from), block_bytes_, cudaMemcpyDeviceToDevice, device_.stream()));
}

Cache::Cache(Device& device, const Program& program, const ExecutorOptions& options)
    : blocks(device, options.cache_blocks),
      window_blocks(device, options.window_blocks),
      states(device, options.state_slots),
      device_(device),
      layout_(program, options),
      basis_pool_(device, options.cache_blocks),
      state_offsets_(program.state_layers.size()) {
  blocks.widen(layout_.block_bytes);
  window_blocks.widen(layout_.window_block_bytes);
  basis_pool_.widen(kBlockPositions * layout_.basis_row_bytes);
  for (const auto [layer, bytes] : list_states(program))
    state_offsets_[layer] = states.widen(bytes) / byte_size(DType::f32, 1);
}

}  // namespace isotone::cuda
