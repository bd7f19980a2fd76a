// How a product of very few rows reads its weights.
#pragma once

#include "backend/cuda/kernels/unpack.cuh"

namespace isotone::cuda {
namespace {

// One warp's tiles, on their way through its own ring in shared memory.
class TileStream {
 public:
  __device__ TileStream(uint8_t* ring, uint32_t barriers) : ring_(ring), barriers_(barriers) {
    if (lane_index() < kMatvecSlots) init_barrier(barriers + lane_index() * 8, kCopyArrivals);
    __syncwarp();
  }

  __device__ void open(const Product& product, const PackedMatrix& weights, int panel, int segment) {
    const int segment_tiles = product.segment_columns / kChunkColumns / weights.tile_chunks;
    next_ = tile_address(weights, panel, segment * segment_tiles);
    unread_ = min(segment_tiles, weights.tiles_per_panel - segment * segment_tiles);
    for (int slot = 0; slot < min(kMatvecSlots, unread_); ++slot) request(slot, weights.tile_bytes);
  }

  // Adds the open segment times the f16 rows at `input`, the lane's address for its first columns.
  template <DType kType>
  __device__ void multiply(float (&sums)[4], uint32_t input) {
    constexpr Layout kLayout = layout_of(kType);
#pragma unroll 1
    for (int slot = 0; unread_ > 0; --unread_, input += kLayout.tile_columns() * 2) {
      await_barrier(barriers_ + slot * 8, parities_ >> slot & 1);
      parities_ ^= 1 << slot;
#pragma unroll
      for (int chunk = 0; chunk < kLayout.chunks; ++chunk) {
        Fragment weights;
        unpack<kType>(weights, ring_ + slot * kLayout.tile_bytes(), chunk);
#pragma unroll
        for (int half = 0; half < 2; ++half) {
          uint32_t right[4];
          load_operands<false>(right, input + (2 * chunk + half) * kChunkColumns);
          multiply_16x8(sums, weights + 8 * half, right);
          multiply_16x8(sums, weights + 8 * half + 4, right + 2);
        }
      }
      __syncwarp();
      if (unread_ > kMatvecSlots) request(slot, kLayout.tile_bytes());
      slot = (slot + 1) % kMatvecSlots;
    }
  }

 private:
  __device__ void request(int slot, int tile_bytes) {
    start_copy(shared_address(ring_) + slot * tile_bytes, next_, tile_bytes, barriers_ + slot * 8, true);
    next_ += kBandPanels * tile_bytes;
  }

  uint8_t* ring_;
  uint32_t barriers_;
  const uint8_t* next_ = nullptr;
  int unread_ = 0;
  uint32_t parities_ = 0;
};

}  // namespace
}  // namespace isotone::cuda
