// The CPU's cache of keys and values: [block, layer, KV head], resident only once touched.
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
  void copy_block(int32_t from, int32_t to);

 private:
  struct Layer {
    int64_t offset;  // within a block
    int64_t head_bytes;
    int head_dim;
  };

  std::vector<Layer> layers_;
  int64_t block_bytes_ = 0;
  bool f32_;
  Pages memory_;
};

}  // namespace isotone::cpu
