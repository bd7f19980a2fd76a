// The CPU's cache of keys and values: [block, layer, KV head], resident only once touched. Layers in
// the window pool have blocks of their own.
#pragma once

#include <vector>

#include "backend/cpu/kernel_set.h"
#include "program/executor.h"
#include "system/pages.h"

namespace isotone::cpu {

class KvCache {
 public:
  KvCache(const std::vector<CacheLayer>& layers, const ExecutorOptions& options);

  HeadCache head(int layer, int kv_head) const;
  // The sequence's table for this layer.
  const int32_t* blocks(int layer, const StepSequence& sequence) const {
    return (layers_[layer].windowed ? sequence.window_blocks : sequence.blocks).data();
  }
  void copy_block(int32_t from, int32_t to) { whole_.copy(from, to); }
  void copy_window_block(int32_t from, int32_t to) { windowed_.copy(from, to); }
  std::span<std::byte> block(int32_t index) const { return whole_.block(index); }
  std::span<std::byte> window_block(int32_t index) const { return windowed_.block(index); }

 private:
  struct Layer {
    int64_t offset;  // within a block
    int64_t head_bytes;
    int head_dim;
    bool windowed;
  };
  struct Pool {
    int64_t block_bytes = 0;
    int64_t head_bytes = 0;  // of its last layer
    Pages memory;

    void allocate(int blocks);
    void copy(int32_t from, int32_t to) const;
    std::span<std::byte> block(int32_t index) const {
      return {memory.data() + index * block_bytes, static_cast<size_t>(block_bytes)};
    }
  };

  std::vector<Layer> layers_;
  Pool whole_;
  Pool windowed_;
  bool f32_;
};

}  // namespace isotone::cpu
