// Copies of the cache's blocks and slots, within the GPU and to and from the host. A block of a basis store
// travels as its codes, its index and a row for each position.
#include <algorithm>
#include <cstring>

#include "backend/cuda/cache.h"
#include "backend/cuda/kernels/layout.h"
#include "tensor/codec.h"

namespace isotone::cuda {

BlockPool& Cache::pool_of(CachePart part) {
  if (part == CachePart::state) return states;
  return part == CachePart::block ? blocks : window_blocks;
}

int64_t Cache::part_bytes(CachePart part) const {
  if (part == CachePart::state) return states.block_bytes();
  return part == CachePart::block ? layout_.whole_block_bytes() : layout_.window_block_bytes;
}

std::byte* Cache::basis_row(int32_t row) {
  while (row / kBlockPositions >= std::ssize(basis_groups_))
    basis_groups_.push_back(basis_pool_.address(static_cast<int32_t>(basis_groups_.size())));
  return basis_groups_[row / kBlockPositions] + row % kBlockPositions * layout_.basis_row_bytes;
}

void Cache::copy_block(int32_t from, int32_t to) {
  blocks.copy(from, to);
  if (has_basis()) basis_index.copy_block(from, to);
}

void Cache::export_part(CachePart part, int32_t index, std::span<std::byte> bytes) {
  if (bytes.empty()) return;
  std::byte* next = bytes.data();
  const auto copy = [&](const std::byte* from, int64_t size) {
    if (from == nullptr) std::fill_n(next, size, std::byte{});
    if (from != nullptr) check(cudaMemcpyAsync(next, from, size, cudaMemcpyDeviceToHost, device_.stream()));
    next += size;
  };
  copy(pool_of(part).address(index), pool_of(part).block_bytes());
  if (part == CachePart::block && has_basis()) {
    const BasisIndex::Block& block = basis_index.block(index);
    std::memcpy(next, &block, sizeof block);
    next += sizeof block;
    for (const int32_t row : block.rows) copy(row < 0 ? nullptr : basis_row(row), layout_.basis_row_bytes);
  }
  check(cudaStreamSynchronize(device_.stream()));
}

void Cache::import_part(CachePart part, int32_t index, std::span<const std::byte> bytes) {
  if (bytes.empty()) return;
  const std::byte* next = bytes.data();
  const auto copy = [&](std::byte* to, int64_t size) {
    if (to != nullptr) check(cudaMemcpyAsync(to, next, size, cudaMemcpyHostToDevice, device_.stream()));
    next += size;
  };
  copy(pool_of(part).address(index), pool_of(part).block_bytes());
  if (part == CachePart::block && has_basis()) {
    BasisIndex::Block saved;
    std::memcpy(&saved, next, sizeof saved);
    next += sizeof saved;
    for (const int32_t row : basis_index.restore(index, saved).rows)
      copy(row < 0 ? nullptr : basis_row(row), layout_.basis_row_bytes);
  }
  check(cudaStreamSynchronize(device_.stream()));
}

void Cache::read_range(int cache_layer, const StepSequence& range, std::span<float> keys,
                       std::span<float> values) {
  const LayerPlace& place = layer(cache_layer);
  const bool windowed = place.storage.in_window_pool;
  const DType type = place.view.is_f32 ? DType::f32 : DType::f16;
  const int64_t side = int64_t{kBlockPositions} * place.view.padded_dim;
  const int64_t dim = std::ssize(keys) / place.view.kv_heads / std::max(range.rows, 1);
  std::vector<float> block(2 * side * place.view.kv_heads);
  std::vector<std::byte> bytes(byte_size(type, std::ssize(block)));
  size_t next = 0;
  for (int position = range.first_position; position < range.first_position + range.rows; ++position) {
    if (position == range.first_position || position % kBlockPositions == 0) {
      const int32_t number = (windowed ? range.window_blocks : range.blocks)[position / kBlockPositions];
      const std::byte* from = (windowed ? window_blocks : blocks).address(number) + place.view.layer_offset;
      check(cudaMemcpyAsync(bytes.data(), from, bytes.size(), cudaMemcpyDeviceToHost, device_.stream()));
      check(cudaStreamSynchronize(device_.stream()));
      decode(type, bytes.data(), block);
    }
    for (int head = 0; head < place.view.kv_heads; ++head) {
      for (int i = 0; i < dim; ++i, ++next) {
        const int64_t at = 2 * side * head + swizzled(position % kBlockPositions, i, kBlockPositions);
        keys[next] = block[at];
        values[next] = block[at + side];
      }
    }
  }
}

}  // namespace isotone::cuda
