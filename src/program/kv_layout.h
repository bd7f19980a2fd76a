// Which pools a store keeps each cache layer in, and how many bytes that takes.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "program/kv_store.h"
#include "program/program.h"

namespace isotone {

// Such as "f16", "q4", "tiered q8" or "basis".
std::string kv_store_name(const KvStore& store, DType kv_type);

struct LayerStorage {
  // The store's, except that a tiered store keeps a layer as floats if its window sees only hot blocks.
  KvStore::Kind kind = KvStore::Kind::floats;
  // Of its floats or codes. A tiered layer's codes never are, and its hot form always is.
  bool in_window_pool = false;
};

// A tiered store must have a window pool.
LayerStorage storage_of(const CacheLayer& layer, const KvStore& store, bool has_window_pool);

// The window of the window pool, or 0 if there is no need for one.
int pool_window(std::span<const CacheLayer> layers, const KvStore& store, int context);

// For all heads of some layers, before a backend's padding.
struct KvBytes {
  int64_t position = 0;         // in an ordinary block
  int64_t window_position = 0;  // in a block of the window pool
  int64_t basis_row = 0;        // for each distinct token of a sequence, so at worst for each position
};

KvBytes kv_bytes(std::span<const CacheLayer> layers, const KvStore& store, DType kv_type,
                 bool has_window_pool);

// What attention reads of one layer to see so many positions.
int64_t kv_bytes_read(const CacheLayer& layer, const KvStore& store, DType kv_type, int64_t positions);

}  // namespace isotone
