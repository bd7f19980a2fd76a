#include "backend/cuda/cache.h"

#include <algorithm>
#include <limits>

#include "base/arithmetic.h"

namespace isotone::cuda {
namespace {

constexpr int64_t kSlabBytes = 64 << 20;
constexpr int64_t kMostSlabBlocks = 64;
constexpr int64_t kAllocationUnit = 2 << 20;

}  // namespace

Cache::Cache(Device& device, const Program& program, DType type) : device_(device) {
  for (const CacheLayer& layer : program.cache_layers) {
    const int padded_dim = round_up(layer.head_dim, layer.head_dim <= 128 ? 64 : 256);
    layers_.push_back({.layer_offset = block_bytes_,
                       .layer = static_cast<int>(layers_.size()),
                       .kv_heads = layer.kv_heads,
                       .padded_dim = padded_dim,
                       .is_f32 = type == DType::f32});
    block_bytes_ += byte_size(type, int64_t{2} * kBlockPositions * layer.kv_heads * padded_dim);
  }
  if (block_bytes_ > 0) slab_blocks_ = std::clamp<int64_t>(kSlabBytes / block_bytes_, 1, kMostSlabBlocks);
}

std::byte* Cache::address(int32_t block) {
  // New memory is zero, as the padding of heads and the unwritten part of a block must be.
  Buffer& slab = slabs_.try_emplace(block / slab_blocks_, device_, "more of the cache").first->second;
  slab.reserve(slab_blocks_ * block_bytes_);
  return slab.data() + block % slab_blocks_ * block_bytes_;
}

void Cache::copy_block(int32_t from, int32_t to) {
  check(
      cudaMemcpyAsync(address(to), address(from), block_bytes_, cudaMemcpyDeviceToDevice, device_.stream()));
}

int64_t Cache::room(int64_t spare_bytes, int64_t least) const {
  if (block_bytes_ == 0) return std::numeric_limits<int64_t>::max();
  const int64_t slab_bytes = round_up(slab_blocks_ * block_bytes_, kAllocationUnit);
  const int64_t blocks = (free_bytes() - spare_bytes) / slab_bytes * slab_blocks_;
  if (blocks < least)
    fail_memory("the cache and the activations", spare_bytes + divide_up(least, slab_blocks_) * slab_bytes);
  return blocks;
}

}  // namespace isotone::cuda
