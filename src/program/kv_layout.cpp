#include "program/kv_layout.h"

#include <algorithm>

#include "program/kv_codec.h"

namespace isotone {

using Kind = KvStore::Kind;

std::string kv_store_name(const KvStore& store, DType kv_type) {
  if (store.kind == Kind::floats) return std::string(info(kv_type).name);
  if (store.kind == Kind::basis) return "basis";
  return (store.kind == Kind::tiered ? "tiered q" : "q") + std::to_string(store.bits);
}

LayerStorage storage_of(const CacheLayer& layer, const KvStore& store, bool has_window_pool) {
  if (store.kind != Kind::tiered) return {store.kind, has_window_pool && layer.window > 0};
  const bool always_hot = layer.window > 0 && layer.window <= store.ring_window();
  return {always_hot ? Kind::floats : Kind::tiered, always_hot};
}

int pool_window(std::span<const CacheLayer> layers, const KvStore& store, int context) {
  if (store.kind == Kind::tiered) return store.ring_window();
  int widest = 0;
  for (const CacheLayer& layer : layers) widest = std::max(widest, layer.window);
  return widest < context ? widest : 0;
}

KvBytes kv_bytes(std::span<const CacheLayer> layers, const KvStore& store, DType kv_type,
                 bool has_window_pool) {
  KvBytes bytes;
  for (const CacheLayer& layer : layers) {
    const LayerStorage storage = storage_of(layer, store, has_window_pool);
    const int64_t vectors = int64_t{2} * layer.kv_heads;
    const int dim = coded_dim(layer.head_dim);
    (storage.in_window_pool ? bytes.window_position : bytes.position) +=
        storage.kind == Kind::floats ? byte_size(kv_type, vectors * layer.head_dim)
                                     : vectors * (dim * store.bits / 8 + byte_size(DType::f32, 1));
    if (storage.kind == Kind::tiered) bytes.window_position += byte_size(DType::f16, vectors * dim);
    if (storage.kind == Kind::basis) bytes.basis_row += byte_size(DType::f16, vectors * dim);
  }
  return bytes;
}

int64_t kv_bytes_read(const CacheLayer& layer, const KvStore& store, DType kv_type, int64_t positions) {
  const KvBytes bytes = kv_bytes({&layer, 1}, store, kv_type, /*has_window_pool=*/false);
  const int64_t hot = bytes.position == 0          ? positions
                      : store.kind == Kind::tiered ? std::min<int64_t>(positions, store.ring_window())
                                                   : 0;
  return hot * bytes.window_position + (positions - hot) * bytes.position + positions * bytes.basis_row;
}

}  // namespace isotone
