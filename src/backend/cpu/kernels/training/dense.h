// The product of two f32 matrices.
#pragma once

#include "backend/cpu/training_kernels.h"

namespace isotone::cpu {
namespace {

// Only a tile of one vector may be partial.
template <int kRows, int kVectors, bool kPartial>
ISOTONE_INLINE void multiply_dense_tile(const DenseProduct& job, int row, int column) {
  const int left_over = kPartial ? job.columns - column : kLanes;
  float* const corner = job.sums + row * job.sums_stride + column;
  const auto sum_at = [&](int i) { return corner + i / kVectors * job.sums_stride + i % kVectors * kLanes; };
  Floats sums[kRows * kVectors];
  ISOTONE_UNROLL
  for (int i = 0; i < kRows * kVectors; ++i) sums[i] = job.add ? load_up_to(sum_at(i), left_over) : Floats{};
  const float* left = job.left + row * job.left_stride;
  const float* right = job.right + column;
  for (int i = 0; i < job.depth; ++i, left += job.left_step, right += job.right_stride) {
    Floats vectors[kVectors];
    ISOTONE_UNROLL
    for (int v = 0; v < kVectors; ++v) vectors[v] = load_up_to(right + v * kLanes, left_over);
    ISOTONE_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const Floats factor = splat(left[r * job.left_stride]);
      ISOTONE_UNROLL
      for (int v = 0; v < kVectors; ++v)
        sums[r * kVectors + v] = fma(vectors[v], factor, sums[r * kVectors + v]);
    }
  }
  ISOTONE_UNROLL
  for (int i = 0; i < kRows * kVectors; ++i) store_up_to(sum_at(i), left_over, sums[i]);
}

template <int kVectors, bool kPartial>
__attribute__((noinline)) void multiply_dense_strip(const DenseProduct job, int column) {
  constexpr int kRows = kFloatTile.tokens;
  int row = 0;
  for (; row + kRows <= job.rows; row += kRows)
    multiply_dense_tile<kRows, kVectors, kPartial>(job, row, column);
  if constexpr (kRows > 4) {
    for (; row + 4 <= job.rows; row += 4) multiply_dense_tile<4, kVectors, kPartial>(job, row, column);
  }
  for (; row < job.rows; ++row) multiply_dense_tile<1, kVectors, kPartial>(job, row, column);
}

inline void multiply_dense(const DenseProduct& job) {
  constexpr int kWide = kFloatTile.vectors * kLanes;
  int column = 0;
  for (; column + kWide <= job.columns; column += kWide)
    multiply_dense_strip<kFloatTile.vectors, false>(job, column);
  for (; column + kLanes <= job.columns; column += kLanes) multiply_dense_strip<1, false>(job, column);
  if (column < job.columns) multiply_dense_strip<1, true>(job, column);
}

}  // namespace
}  // namespace isotone::cpu
