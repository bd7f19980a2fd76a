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
    const int64_t elements =
        int64_t{kBlockPositions} * (layer.head_dim + round_up(layer.head_dim, kWidestVector));
    const int64_t head_bytes = byte_size(options.kv_type, elements);
    layers_.push_back({.offset = block_bytes_, .head_bytes = head_bytes, .head_dim = layer.head_dim});
    block_bytes_ =
        checked_add(block_bytes_, checked_multiply(head_bytes, layer.kv_heads, "KV cache"), "KV cache");
  }
  // With a stride of a power of two, one head's blocks would all compete for the same cache sets.
  if (!layers_.empty() && block_bytes_ / layers_[0].head_bytes % 2 == 0)
    block_bytes_ += layers_[0].head_bytes;
  memory_ = Pages(checked_multiply(block_bytes_, options.cache_blocks, "KV cache"),
                  "the KV cache (--context sets its size)");
}

HeadCache KvCache::head(int layer, int kv_head) const {
  const Layer& shape = layers_[layer];
  return {.base = memory_.data() + shape.offset + kv_head * shape.head_bytes,
          .block_stride = block_bytes_,
          .head_dim = shape.head_dim,
          .padded_dim = round_up(shape.head_dim, kWidestVector),
          .f32 = f32_};
}

void KvCache::copy_block(int32_t from, int32_t to) {
  std::memmove(memory_.data() + to * block_bytes_, memory_.data() + from * block_bytes_, block_bytes_);
}

}  // namespace isotone::cpu
