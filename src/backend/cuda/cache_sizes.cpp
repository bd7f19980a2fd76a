#include "backend/cuda/cache_sizes.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "backend/cuda/sizes.h"
#include "base/arithmetic.h"
#include "program/basis_index.h"
#include "program/kv_codec.h"

namespace isotone {
namespace cuda {

int padded_head_dim(int head_dim) { return round_up(head_dim, head_dim <= 128 ? 64 : 256); }

int64_t slab_blocks(int64_t block_bytes) {
  constexpr int64_t kSlabBytes = 64 * kMebibyte;
  constexpr int64_t kMostSlabBlocks = 64;
  return std::clamp<int64_t>(kSlabBytes / std::max<int64_t>(block_bytes, 1), 1, kMostSlabBlocks);
}

CacheLayout::CacheLayout(const Program& program, const ExecutorOptions& options) {
  const auto take = [](int64_t& total, int64_t bytes) { return std::exchange(total, total + bytes); };
  const KvStore& store = options.kv_store;
  for (const CacheLayer& layer : program.cache_layers) {
    const int padded_dim = padded_head_dim(layer.head_dim);
    const int64_t elements = int64_t{2} * layer.kv_heads * padded_dim;  // for each position
    LayerPlace place{
        .storage = storage_of(layer, store, options.window_blocks > 0),
        .view = {.layer = static_cast<int>(layers.size()),
                 .kv_heads = layer.kv_heads,
                 .padded_dim = padded_dim,
                 .is_f32 = store.kind == KvStore::Kind::floats && options.kv_type == DType::f32}};
    place.view.layer_offset =
        take(place.storage.in_window_pool ? window_block_bytes : block_bytes,
             place.is_coded()
                 ? int64_t{layer.kv_heads} * 2 * kBlockPieces * piece_bytes(padded_dim, store.bits)
                 : byte_size(place.view.is_f32 ? DType::f32 : DType::f16, kBlockPositions * elements));
    const int dim = coded_dim(layer.head_dim);
    place.coded = {.bits = store.bits,
                   .dim = dim,
                   .run = hadamard_run(dim),
                   .run_factor = static_cast<float>(1 / std::sqrt(hadamard_run(dim)))};
    if (place.storage.kind == KvStore::Kind::tiered) {
      place.coded.hot_blocks = store.hot_blocks();
      place.coded.hot = place.view;
      place.coded.hot.layer_offset =
          take(window_block_bytes, byte_size(DType::f16, kBlockPositions * elements));
    } else if (place.storage.kind == KvStore::Kind::basis) {
      place.coded.basis_offset = take(basis_row_bytes, byte_size(DType::f16, elements));
    }
    layers.push_back(place);
  }
}

int64_t CacheLayout::whole_block_bytes() const {
  if (basis_row_bytes == 0) return block_bytes;
  return block_bytes + int64_t{sizeof(BasisIndex::Block)} + kBlockPositions * basis_row_bytes;
}

std::vector<StateSize> list_states(const Program& program) {
  std::vector<StateSize> states;
  const auto add = [&](int layer, int64_t floats) {
    states.push_back({layer, byte_size(DType::f32, round_up<int64_t>(floats, 64))});
  };
  for (const Operation& operation : program.operations) {
    if (const auto* convolve = std::get_if<Convolve>(&operation.action)) {
      add(convolve->state_layer, program.state_layers[convolve->state_layer].floats);
    } else if (const auto* net = std::get_if<DeltaNet>(&operation.action)) {
      add(net->state_layer, int64_t{net->value_heads} * net->value_dim * round_up(net->key_dim, 4));
    }
  }
  return states;
}

int padded_heads_columns(const CacheLayer& layer, int width, const ExecutorOptions& options) {
  const int dim = coded_dim(layer.head_dim);
  if (options.kv_store.kind == KvStore::Kind::floats || dim == layer.head_dim) return 0;
  return 2 * (width / layer.head_dim) * dim;
}

}  // namespace cuda

int64_t cuda_part_bytes(const Program& program, const ExecutorOptions& options, CachePart part) {
  const cuda::CacheLayout layout(program, options);
  if (part == CachePart::block) return layout.whole_block_bytes();
  if (part == CachePart::window_block) return layout.window_block_bytes;
  int64_t bytes = 0;
  for (const cuda::StateSize state : cuda::list_states(program)) bytes += state.bytes;
  return bytes;
}

int64_t cuda_pool_bytes(int64_t part_bytes, int64_t count) {
  const int64_t slab = cuda::slab_blocks(part_bytes);
  return count / slab * round_up(slab * part_bytes, cuda::kDriverUnit) +
         round_up(count % slab * part_bytes, cuda::kDriverUnit);
}

}  // namespace isotone
