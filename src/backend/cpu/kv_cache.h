// The CPU's cache of keys and values: [block, layer, KV head], resident only once touched. Layers in
// the window pool, and the hot form of tiered layers, have blocks of their own.
#pragma once

#include <memory>
#include <vector>

#include "backend/cpu/basis_rows.h"
#include "backend/cpu/kernel_set.h"
#include "program/executor.h"
#include "system/pages.h"

namespace isotone::cpu {

class KvCache {
 public:
  KvCache(const Program& program, const ExecutorOptions& options);

  KvStore::Kind kind(int layer) const { return layers_[layer].kind; }
  // Its floats or codes, and the sequence's table for them.
  HeadCache head(int layer, int kv_head) const { return find(layers_[layer].form, kv_head); }
  const int32_t* blocks(int layer, const StepSequence& sequence) const {
    return (layers_[layer].form.windowed ? sequence.window_blocks : sequence.blocks).data();
  }
  // Of a tiered layer, in the window pool.
  HeadCache hot_head(int layer, int kv_head) const { return find(layers_[layer].hot, kv_head); }
  // Null for the other stores.
  const BasisRows* basis() const { return basis_.get(); }

  void begin(const Step& step);
  // As Executor::read_cache().
  void read_range(int layer, const StepSequence& range, std::span<float> keys, std::span<float> values) const;

  // The rest take a block or a window block.
  void copy(CachePart part, int32_t from, int32_t to);
  int64_t saved_bytes(CachePart part) const;
  void save(CachePart part, int32_t index, std::span<std::byte> bytes);
  void restore(CachePart part, int32_t index, std::span<const std::byte> bytes);
  // The most memory that one can take.
  int64_t part_bytes(CachePart part) const;

 private:
  struct Form {
    HeadCache shape;     // without its address
    int64_t offset = 0;  // within a block
    int64_t head_bytes = 0;
    bool windowed = false;
  };
  struct Layer {
    KvStore::Kind kind;
    Form form;
    Form hot;
  };
  struct Pool {
    int64_t block_bytes = 0;
    int64_t head_bytes = 0;  // of its last layer
    Pages memory;

    void allocate(int blocks);
    std::byte* block(int32_t index) const { return memory.data() + index * block_bytes; }
  };

  Form add_form(const HeadCache& shape, int kv_heads, bool windowed);
  HeadCache find(const Form& form, int kv_head) const;
  const Pool& pool(CachePart part) const { return part == CachePart::block ? whole_ : windowed_; }
  bool has_basis(CachePart part) const { return basis_ != nullptr && part == CachePart::block; }

  std::vector<Layer> layers_;
  Pool whole_;
  Pool windowed_;
  std::unique_ptr<BasisRows> basis_;
};

}  // namespace isotone::cpu
