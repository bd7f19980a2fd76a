// The reference backend's cache. Whatever the store, it keeps the floats that reading it would give.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "backend/reference/arithmetic.h"
#include "program/executor.h"

namespace isotone::reference {

// The keys and values of all of a layer's heads, at one position.
struct CacheEntry {
  Row keys;
  Row values;
};

class KvCache {
 public:
  KvCache(const Program& program, const ExecutorOptions& options);

  void store(int layer, const StepSequence& sequence, int position, int32_t token, const CacheEntry& entry);
  // As the query at position `reader` sees it.
  const CacheEntry& read(int layer, const StepSequence& sequence, int position, int reader);
  // As Executor::read_cache().
  void read_range(int layer, const StepSequence& range, std::span<float> keys, std::span<float> values);

  void copy(CachePart part, int32_t from, int32_t to) { blocks_[{part, to}] = blocks_[{part, from}]; }
  int64_t block_bytes(CachePart part) const;
  // All the memory of a block, with zeros for what has not been written.
  std::vector<std::span<std::byte>> pieces_of(CachePart part, int32_t index);

 private:
  struct Slot {
    CacheEntry entry;
    int32_t token = 0;
    std::vector<uint16_t> basis;  // of each head; filled where the token first occurs
  };

  Slot& slot(CachePart part, int layer, const StepSequence& sequence, int position);
  CachePart part_of(int layer) const;
  // The floats of a position's keys, or of its values, in a block of this pool.
  int64_t width_in(CachePart part, int layer) const;
  int64_t basis_size(CachePart part, int layer) const;
  void store_coded(int layer, const StepSequence& sequence, int position, int32_t token, CacheEntry entry);

  std::vector<CacheLayer> layers_;
  std::vector<std::optional<Rotary>> key_rotaries_;  // by layer
  ExecutorOptions options_;
  std::map<std::pair<CachePart, int32_t>, std::vector<Slot>> blocks_;  // each [layer, position in the block]
};

}  // namespace isotone::reference
