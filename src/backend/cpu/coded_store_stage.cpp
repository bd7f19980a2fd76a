// Writes keys and values to a store of codes. Neighbouring positions share bytes, so a task is one KV
// head for the step's rows in one block.
#include "backend/cpu/stage.h"
#include "program/kv_layout.h"

namespace isotone::cpu {
namespace {

// Codes are [row, lanes]. Two rows of 4-bit codes share their bytes, with the even one in the low half.
void put_code(uint8_t* codes, int bits, int row, int lanes, int lane, uint8_t code) {
  if (bits == 8) {
    codes[row * lanes + lane] = code;
    return;
  }
  uint8_t& byte = codes[row / 2 * lanes + lane];
  byte = row % 2 == 0 ? (byte & 0xF0) | code : (byte & 0x0F) | code << 4;
}

void put_head(const HeadCache& cache, int32_t block, int slot, const CodedHead& head) {
  const int dim = cache.padded_dim;
  const int bits = cache.bits;
  const int code_bytes = dim * kBlockPositions * bits / 8;
  auto* keys = reinterpret_cast<uint8_t*>(cache.base + block * cache.block_stride);
  uint8_t* values = keys + code_bytes;
  for (int i = 0; i < dim; ++i) put_code(keys, bits, i, kBlockPositions, slot, head.key_codes[i]);
  for (int i = 0; i < dim; ++i) put_code(values, bits, slot, dim, i, head.value_codes[i]);
  auto* scales = reinterpret_cast<float*>(values + code_bytes);
  scales[slot] = head.key_scale;
  scales[kBlockPositions + slot] = head.value_scale;
}

class CodedStoreStage {
 public:
  CodedStoreStage(Machine& machine, const StoreKv& op)
      : machine_(machine),
        layer_(op.cache_layer),
        shape_(machine.program.cache_layers[layer_]),
        keys_(*machine.want_floats(op.keys)),
        values_(*machine.want_floats(op.values)) {
    machine.want_scratch(coding_scratch_floats(shape_.head_dim));
  }

  void operator()() {
    starts_.clear();
    for (int row = 0; row < keys_.rows; ++row) {
      const RowPlace place = machine_.places[row];
      if (row == place.sequence->first_row || place.position % kBlockPositions == 0) starts_.push_back(row);
    }
    starts_.push_back(keys_.rows);
    if (machine_.cache.basis() != nullptr) store_rows(/*firsts=*/true);
    store_rows(/*firsts=*/false);
  }

 private:
  static constexpr int kFewRows = 4;  // which are not worth a barrier

  // The first occurrences of tokens fill basis rows that the other positions read.
  void store_rows(bool firsts) const {
    const int tasks = (static_cast<int>(starts_.size()) - 1) * shape_.kv_heads;
    const auto run = [&](int task, int worker) {
      const int piece = task / shape_.kv_heads;
      for (int row = starts_[piece]; row < starts_[piece + 1]; ++row)
        store(row, task % shape_.kv_heads, firsts, machine_.scratch(worker));
    };
    if (keys_.rows > kFewRows) return machine_.pool.run(tasks, run);
    for (int task = 0; task < tasks; ++task) run(task, 0);
  }

  void store(int row, int kv_head, bool firsts, float* scratch) const {
    const KvCache& cache = machine_.cache;
    const auto [position, sequence] = machine_.places[row];
    HeadBasis basis;
    if (cache.basis() != nullptr)
      basis = cache.basis()->head(layer_, kv_head, sequence - machine_.step.sequences.data(), position, row);
    if (basis.is_first != firsts) return;
    const size_t dim = shape_.head_dim;
    const CodedHead head =
        encode_head({keys_.row(row) + kv_head * dim, dim}, {values_.row(row) + kv_head * dim, dim},
                    machine_.options.kv_store.bits, basis.row == nullptr ? nullptr : &basis, scratch);
    const int block = position / kBlockPositions;
    const int slot = position % kBlockPositions;
    put_head(cache.head(layer_, kv_head), cache.blocks(layer_, *sequence)[block], slot, head);
    const bool hot_fits =
        cache.kind(layer_) != KvStore::Kind::tiered ||
        machine_.kernels.store_head(cache.hot_head(layer_, kv_head), sequence->window_blocks[block], slot,
                                    head.key, head.value);
    if (head.overflows || !hot_fits) fail_cache_overflow(layer_);
  }

  Machine& machine_;
  int layer_;
  CacheLayer shape_;
  const Buffer& keys_;
  const Buffer& values_;
  std::vector<int> starts_;  // the first row of each piece, and the end of the last
};

}  // namespace

Stage make_coded_store_stage(Machine& machine, const StoreKv& op) {
  return {.run = CodedStoreStage(machine, op), .detail = kv_store_name(machine.options.kv_store, DType::f16)};
}

}  // namespace isotone::cpu
