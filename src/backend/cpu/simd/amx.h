// AMX: eight registers, each a matrix of up to 16 rows of 64 bytes. They are named by number.
#pragma once

#include "backend/cpu/simd/avx512.h"

namespace isotone::cpu {
namespace {

constexpr int kMatrixRows = 16;
constexpr int kMatrixRowBytes = 64;

constexpr int kMatrixTokens = 2 * kMatrixRows;

// Shapes the registers for up to kMatrixTokens tokens, in two halves. Registers 0 and 1 hold the first half's
// sums and 4 its inputs; 2, 3 and 5 the second's, and may not be used if it is empty. 6 and 7 hold weights.
ISOTONE_INLINE void shape_matrices(int tokens) {
  struct alignas(64) {
    uint8_t palette = 1;
    uint8_t reserved[15] = {};
    uint16_t row_bytes[16] = {};
    uint8_t rows[16] = {};
  } shapes;
  ISOTONE_UNROLL
  for (int matrix = 0; matrix < 8; ++matrix) {
    const int half = matrix < 4 ? matrix / 2 : matrix - 4;
    const int rows = half > 1 ? kMatrixRows : greater(0, lesser(kMatrixRows, tokens - half * kMatrixRows));
    shapes.rows[matrix] = rows;
    shapes.row_bytes[matrix] = rows > 0 ? kMatrixRowBytes : 0;
  }
  asm volatile("ldtilecfg %0" ::"m"(shapes));
}

// Spares the system from saving 8 KiB of registers whenever it switches threads.
ISOTONE_INLINE void release_matrices() { asm volatile("tilerelease"); }

template <int kMatrix>
ISOTONE_INLINE void clear_matrix() {
  asm volatile("tilezero %%tmm%c0" ::"n"(kMatrix));
}

template <int kMatrix>
ISOTONE_INLINE void load_matrix(const void* from, int64_t stride) {
  asm volatile("tileloadd (%1,%2,1), %%tmm%c0" ::"n"(kMatrix), "r"(from), "r"(stride) : "memory");
}

template <int kMatrix>
ISOTONE_INLINE void store_matrix(void* to, int64_t stride) {
  asm volatile("tilestored %%tmm%c0, (%1,%2,1)" ::"n"(kMatrix), "r"(to), "r"(stride) : "memory");
}

// sums[token, lane] += inputs[token, word] . weights[word, lane], where a word is four bytes. Those of the
// inputs are signed.
template <int kSums, int kInputs, int kWeights, bool kSignedWeights>
ISOTONE_INLINE void add_byte_products() {
  if constexpr (kSignedWeights) {
    asm volatile("tdpbssd %%tmm%c2, %%tmm%c1, %%tmm%c0" ::"n"(kSums), "n"(kInputs), "n"(kWeights));
  } else {
    asm volatile("tdpbsud %%tmm%c2, %%tmm%c1, %%tmm%c0" ::"n"(kSums), "n"(kInputs), "n"(kWeights));
  }
}

// The same in f32, where a word is two BF16 values.
template <int kSums, int kInputs, int kWeights>
ISOTONE_INLINE void add_bf16_products() {
  asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" ::"n"(kSums), "n"(kInputs), "n"(kWeights));
}

}  // namespace
}  // namespace isotone::cpu
