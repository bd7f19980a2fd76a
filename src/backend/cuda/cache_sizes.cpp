// The sizes of the cache's blocks and pools, as cache.cpp lays them out.
#include <algorithm>

#include "backend/cuda/sizes.h"
#include "base/arithmetic.h"

namespace isotone {
namespace cuda {

int padded_head_dim(int head_dim) { return round_up(head_dim, head_dim <= 128 ? 64 : 256); }

int64_t slab_blocks(int64_t block_bytes) {
  constexpr int64_t kSlabBytes = 64 * kMebibyte;
  constexpr int64_t kMostSlabBlocks = 64;
  return std::clamp<int64_t>(kSlabBytes / std::max<int64_t>(block_bytes, 1), 1, kMostSlabBlocks);
}

}  // namespace cuda

int64_t cuda_part_bytes(const Program& program, const ExecutorOptions& options, CachePart part) {
  int64_t bytes = 0;
  if (part != CachePart::state) {
    for (const CacheLayer& layer : program.cache_layers) {
      if ((options.window_blocks > 0 && layer.window > 0) != (part == CachePart::window_block)) continue;
      bytes += byte_size(options.kv_type, int64_t{2} * kBlockPositions * layer.kv_heads *
                                              cuda::padded_head_dim(layer.head_dim));
    }
    return bytes;
  }
  for (const Operation& operation : program.operations) {
    int64_t floats = 0;
    if (const auto* convolve = std::get_if<Convolve>(&operation.action)) {
      floats = program.state_layers[convolve->state_layer].floats;
    } else if (const auto* net = std::get_if<DeltaNet>(&operation.action)) {
      floats = int64_t{net->value_heads} * net->value_dim * round_up(net->key_dim, 4);
    }
    bytes += byte_size(DType::f32, round_up<int64_t>(floats, 64));
  }
  return bytes;
}

int64_t cuda_pool_bytes(int64_t part_bytes, int64_t count) {
  const int64_t slab = cuda::slab_blocks(part_bytes);
  return count / slab * round_up(slab * part_bytes, cuda::kDriverUnit) +
         round_up(count % slab * part_bytes, cuda::kDriverUnit);
}

}  // namespace isotone
