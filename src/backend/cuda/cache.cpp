#include "backend/cuda/cache.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "base/arithmetic.h"

namespace isotone::cuda {
namespace {

constexpr int64_t kSlabBytes = 64 << 20;
constexpr int64_t kMostSlabBlocks = 64;
constexpr int64_t kAllocationUnit = 2 << 20;

// A sequence and the one before it, each with its snapshot.
constexpr int kUsualStates = 4;

}  // namespace

int64_t BlockPool::widen(int64_t bytes) { return std::exchange(block_bytes_, block_bytes_ + bytes); }

int64_t BlockPool::slab_blocks() const {
  return std::clamp<int64_t>(kSlabBytes / std::max<int64_t>(block_bytes_, 1), 1, kMostSlabBlocks);
}

int64_t BlockPool::slab_bytes() const { return round_up(slab_blocks() * block_bytes_, kAllocationUnit); }

std::byte* BlockPool::address(int32_t block) {
  if (block_bytes_ == 0) return nullptr;
  // New memory is zero, as the padding of heads and the unwritten part of a block must be.
  Buffer& slab = slabs_.try_emplace(block / slab_blocks(), device_, "more of the cache").first->second;
  slab.reserve(slab_blocks() * block_bytes_);
  return slab.data() + block % slab_blocks() * block_bytes_;
}

void BlockPool::copy(int32_t from, int32_t to) {
  if (block_bytes_ == 0) return;
  check(
      cudaMemcpyAsync(address(to), address(from), block_bytes_, cudaMemcpyDeviceToDevice, device_.stream()));
}

int64_t BlockPool::bytes_for(int64_t blocks) const { return divide_up(blocks, slab_blocks()) * slab_bytes(); }

int64_t BlockPool::blocks_in(int64_t bytes) const {
  return block_bytes_ == 0 ? std::numeric_limits<int64_t>::max() : bytes / slab_bytes() * slab_blocks();
}

Cache::Cache(Device& device, const Program& program, const ExecutorOptions& options)
    : blocks(device),
      window_blocks(device),
      states(device),
      device_(device),
      layout_(program, options),
      basis_pool_(device),
      state_offsets_(program.state_layers.size()) {
  blocks.widen(layout_.block_bytes);
  window_blocks.widen(layout_.window_block_bytes);
  basis_pool_.widen(kBlockPositions * layout_.basis_row_bytes);
  const int window = pool_window(program.cache_layers, options.kv_store, std::numeric_limits<int>::max());
  const auto add_state = [&](int layer, int64_t floats) {
    state_offsets_[layer] =
        states.widen(byte_size(DType::f32, round_up<int64_t>(floats, 64))) / byte_size(DType::f32, 1);
  };
  for (const Operation& operation : program.operations) {
    if (const auto* convolve = std::get_if<Convolve>(&operation.action)) {
      add_state(convolve->state_layer, program.state_layers[convolve->state_layer].floats);
    } else if (const auto* net = std::get_if<DeltaNet>(&operation.action)) {
      add_state(net->state_layer, int64_t{net->value_heads} * net->value_dim * round_up(net->key_dim, 4));
    }
  }
  const int64_t usual_window_blocks =
      kUsualStates * (window / kBlockPositions + int64_t{2}) + divide_up(options.max_rows, kBlockPositions);
  usual_state_bytes_ =
      window_blocks.bytes_for(std::min<int64_t>(usual_window_blocks, options.window_blocks)) +
      states.bytes_for(std::min(kUsualStates, options.state_slots));
  all_state_bytes_ = window_blocks.bytes_for(options.window_blocks) + states.bytes_for(options.state_slots);
}

int64_t Cache::room(int64_t spare_bytes, int64_t least) const {
  const int64_t available = free_bytes() - spare_bytes;
  const int64_t needed = blocks.bytes_for(least) + usual_state_bytes_;
  if (available < needed) fail_memory("the cache and the activations", spare_bytes + needed);
  const int64_t more_state = std::min(all_state_bytes_ - usual_state_bytes_, (available - needed) / 2);
  return blocks.blocks_in(available - usual_state_bytes_ - more_state);
}

}  // namespace isotone::cuda
