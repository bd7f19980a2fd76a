#include "backend/cpu/kv_cache.h"

#include <cstring>

#include "base/arithmetic.h"

namespace isotone::cpu {
namespace {
constexpr int kWidestVector = 16;
}

KvCache::KvCache(const std::vector<CacheLayer>& layers, const ExecutorOptions& options)
    : f32_(options.kv_type == DType::f32) {
  for (const CacheLayer& layer : layers) {
    const bool windowed = layer.window > 0 && options.window_blocks > 0;
    Pool& pool = windowed ? windowed_ : whole_;
    const int64_t elements =
        int64_t{kBlockPositions} * (layer.head_dim + round_up(layer.head_dim, kWidestVector));
    pool.head_bytes = byte_size(options.kv_type, elements);
    layers_.push_back({.offset = pool.block_bytes,
                       .head_bytes = pool.head_bytes,
                       .head_dim = layer.head_dim,
                       .windowed = windowed});
    pool.block_bytes = checked_add(pool.block_bytes,
                                   checked_multiply(pool.head_bytes, layer.kv_heads, "KV cache"), "KV cache");
  }
  whole_.allocate(options.cache_blocks);
  windowed_.allocate(options.window_blocks);
}

void KvCache::Pool::allocate(int blocks) {
  // With a stride of a power of two, one head's blocks would all compete for the same cache sets.
  if (head_bytes > 0 && block_bytes / head_bytes % 2 == 0) block_bytes += head_bytes;
  memory = Pages(checked_multiply(block_bytes, blocks, "KV cache"), "the KV cache (--context sets its size)");
}

void KvCache::Pool::copy(int32_t from, int32_t to) const {
  std::memmove(memory.data() + to * block_bytes, memory.data() + from * block_bytes, block_bytes);
}

HeadCache KvCache::head(int layer, int kv_head) const {
  const Layer& shape = layers_[layer];
  const Pool& pool = shape.windowed ? windowed_ : whole_;
  return {.base = pool.memory.data() + shape.offset + kv_head * shape.head_bytes,
          .block_stride = pool.block_bytes,
          .head_dim = shape.head_dim,
          .padded_dim = round_up(shape.head_dim, kWidestVector),
          .f32 = f32_};
}

}  // namespace isotone::cpu
