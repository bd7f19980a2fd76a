// The two halves of an adapter's product, in f32.
#pragma once

#include "backend/cpu/kernel_set.h"
#include "backend/cpu/kernels/math.h"

namespace isotone::cpu {
namespace {

template <int kRows>
ISOTONE_INLINE void project_rows(const float* rows, int columns, const float* input, float factor,
                                 float* output) {
  Floats sums[kRows][kSumVectors] = {};
  const auto add_columns = [&](int first, auto read) {
    ISOTONE_UNROLL
    for (int v = 0; v < kSumVectors; ++v) {
      const int column = first + v * kLanes;
      const Floats values = read(input, column);
      ISOTONE_UNROLL
      for (int r = 0; r < kRows; ++r) sums[r][v] = fma(read(rows + r * columns, column), values, sums[r][v]);
    }
  };
  int first = 0;
  for (; first + kSumLanes <= columns; first += kSumLanes)
    add_columns(first, [](const float* row, int column) { return load<Floats>(row + column); });
  if (first < columns) {
    add_columns(first, [&](const float* row, int column) {
      return load_up_to(row + lesser(column, columns), columns - column);
    });
  }
  ISOTONE_UNROLL
  for (int r = 0; r < kRows; ++r) output[r] = total_of(sums[r]) * factor;
}

inline void project_down(const float* down, int rank, int columns, const float* input, float factor,
                         float* output) {
  constexpr int kRows = 4;
  int row = 0;
  for (; row + kRows <= rank; row += kRows)
    project_rows<kRows>(down + int64_t{row} * columns, columns, input, factor, output + row);
  for (; row < rank; ++row)
    project_rows<1>(down + int64_t{row} * columns, columns, input, factor, output + row);
}

inline void project_up(const float* up, int rank, int chunks, const float* input, float* sums) {
  constexpr int kVectors = kChunk / kLanes;
  for (int chunk = 0; chunk < chunks; ++chunk, sums += kChunk) {
    Floats parts[kVectors] = {};
    for (int r = 0; r < rank; ++r, up += kChunk) {
      ISOTONE_UNROLL
      for (int v = 0; v < kVectors; ++v)
        parts[v] = fma(load<Floats>(up + v * kLanes), splat(input[r]), parts[v]);
    }
    ISOTONE_UNROLL
    for (int v = 0; v < kVectors; ++v) store(sums + v * kLanes, load<Floats>(sums + v * kLanes) + parts[v]);
  }
}

}  // namespace
}  // namespace isotone::cpu
