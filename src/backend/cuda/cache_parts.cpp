// Copies of the cache's blocks and slots, within the GPU and to and from the host. A block of a basis store
// travels as its codes, its index and a row for each position.
#include <algorithm>
#include <cstring>

#include "backend/cuda/cache.h"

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

}  // namespace isotone::cuda
