// The inner loops of matmul.cuh: one warp's panel times a tile of rows, over one segment of columns.
#pragma once

#include "backend/cuda/kernels/unpack.cuh"

namespace isotone::cuda {
namespace {

template <int kRows>
struct MatmulRings {
  static constexpr int kStrips = matmul_strips(kRows);
  static constexpr int kStripBytes = kRows * kChunkColumns * 2;
  static constexpr int kInputBytes = kStrips * kStripBytes;
  Ring<!kHopper> inputs;
  Ring<true> weights;
  uint32_t input_slots;
  uint8_t* weight_slots;

  // The whole block calls this.
  __device__ static MatmulRings make(const MatmulArguments& a) {
    __shared__ uint64_t barriers[2][2 * kMaxSlots];
    uint8_t* memory = aligned_shared_memory();
    const MatmulRings rings{{shared_address(barriers[0]), a.input_slots},
                            {shared_address(barriers[1]), a.weight_slots},
                            shared_address(memory),
                            memory + a.input_slots * kInputBytes};
    rings.inputs.init(kBandPanels, kStrips);
    rings.weights.init(kBandPanels);
    __syncthreads();
    return rings;
  }

  __device__ void feed_band(const MatmulArguments& a, const PackedMatrix& matrix, int band, int first_chunk,
                            int end_chunk, bool read_once) {
    const int bytes = kBandPanels * matrix.tile_bytes;
    const uint8_t* next = tile_address(matrix, band * kBandPanels, first_chunk / matrix.tile_chunks);
    for (int chunk = first_chunk; chunk < end_chunk; chunk += matrix.tile_chunks, next += bytes)
      weights.fill(shared_address(weight_slots), a.weight_slot_bytes, next, bytes, read_once);
  }

  __device__ void feed_rows(const MatmulArguments& a, int first_row, int first_chunk, int end_chunk) {
    for (int chunk = first_chunk; chunk < end_chunk; chunk += kStrips) {
      inputs.await_empty();
#pragma unroll
      for (int strip = 0; strip < kStrips; ++strip) {
        start_copy(input_slots + inputs.slot * kInputBytes + strip * kStripBytes,
                   a.input.data + (int64_t{chunk + strip} * a.input.capacity + first_row) * kChunkColumns,
                   kStripBytes, inputs.full(), false);
      }
      __syncwarp();
      inputs.advance();
    }
  }
};

// A large tile is bound by the tensor cores, so each chunk is unpacked while the one before it is being
// multiplied. With a loop for each format, the compiler would give up that overlap.
template <int kRows>
__device__ inline void multiply_overlapped(float (&sums)[kRows / 2], const MatmulArguments& a,
                                           MatmulRings<kRows>& rings, const PackedMatrix& weights, int warp,
                                           int chunks) {
  const DType type = weights.type;
  const int last_of_tile = weights.tile_chunks - 1;
  const uint8_t* own_tiles = rings.weight_slots + warp * weights.tile_bytes;
  uint32_t in_use = 0;
  const auto step = [&](Fragment& fragment, int chunk) {
    const int within = chunk & last_of_tile;
    if (within == 0) rings.weights.await_full();
    rings.inputs.await_full();
    unpack(type, fragment, own_tiles + rings.weights.slot * a.weight_slot_bytes, within);
    pin(fragment);
    begin_products();
    multiply_tile<kRows>(sums, fragment, rings.input_slots + rings.inputs.slot * rings.kInputBytes);
    commit_products();
    if (within == last_of_tile) rings.weights.release();
    await_products<1>();
    if (chunk > 0) rings.inputs.arrive(in_use);
    in_use = rings.inputs.empty();
    rings.inputs.advance();
  };
  Fragment first, second;
#pragma unroll 1
  for (int chunk = 0; chunk < chunks; chunk += kHopper ? 2 : 1) {
    step(first, chunk);
    if constexpr (kHopper) step(second, chunk + 1);
  }
  await_products<0>();
  pin(sums);
  rings.inputs.arrive(in_use);
}

// The smallest tile is bound by unpacking, so each format has a loop. Sixteen warps on a multiprocessor
// cover each other's waits.
template <DType kType, int kRows>
__device__ inline void multiply_unrolled(float (&sums)[kRows / 2], const MatmulArguments& a,
                                         MatmulRings<kRows>& rings, int warp, int chunks) {
  constexpr Layout kLayout = layout_of(kType);
  const uint8_t* own_tiles = rings.weight_slots + warp * kLayout.tile_bytes();
#pragma unroll 1
  for (; chunks > 0; chunks -= rings.kStrips) {
    rings.inputs.await_full();
#pragma unroll
    for (int i = 0; i < rings.kStrips; ++i) {
      if (i % kLayout.chunks == 0) rings.weights.await_full();
      Fragment fragment;
      unpack<kType>(fragment, own_tiles + rings.weights.slot * a.weight_slot_bytes, i % kLayout.chunks);
      pin(fragment);
      begin_products();
      multiply_tile<kRows>(sums, fragment,
                           rings.input_slots + rings.inputs.slot * rings.kInputBytes + i * rings.kStripBytes);
      commit_products();
      if ((i + 1) % kLayout.chunks == 0) rings.weights.release();
      await_products<0>();
    }
    rings.inputs.release();
  }
  pin(sums);
}

// Sums one segment from zero.
template <int kRows>
__device__ inline void multiply_segment(float (&sums)[kRows / 2], const MatmulArguments& a,
                                        MatmulRings<kRows>& rings, const PackedMatrix& weights, int warp,
                                        int chunks) {
#pragma unroll
  for (float& sum : sums) sum = 0;
  pin(sums);
  if constexpr (kRows == 32) {
    with_packed_type(weights.type, [&](auto tag) {
      multiply_unrolled<decltype(tag)::value>(sums, a, rings, warp, chunks);
    });
  } else {
    multiply_overlapped(sums, a, rings, weights, warp, chunks);
  }
}

template <int kRows>
__device__ inline void add_segments(float (&total)[kRows / 2], const MatmulArguments& a,
                                    MatmulRings<kRows>& rings, const PackedMatrix& weights, int warp,
                                    int first_chunk, int end_chunk) {
  const int segment_chunks = a.product.segment_columns / kChunkColumns;
#pragma unroll 1
  for (int chunk = first_chunk; chunk < end_chunk; chunk += segment_chunks) {
    float sums[kRows / 2];
    multiply_segment(sums, a, rings, weights, warp, min(segment_chunks, end_chunk - chunk));
#pragma unroll
    for (int i = 0; i < kRows / 2; ++i) total[i] += sums[i];
  }
}

}  // namespace
}  // namespace isotone::cuda
