// Tensor-core products of f16 operands, summed in f32. Ampere's and Hopper's instructions spread
// their operands over the lanes alike, and give the same bits.
#pragma once

#include "backend/cuda/kernels/primitives.cuh"

namespace isotone::cuda {
namespace {

// A warp's 16 rows by 64 columns: word 2u + r holds two columns from 8u + 2t of the lane's row r.
using Fragment = uint32_t[16];

__device__ inline void multiply_16x8(float* sums, const uint32_t* left, const uint32_t* right) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
      "{%0,%1,%2,%3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right[0]), "r"(right[1]));
}

template <bool kTransposed>
__device__ inline void load_operands(uint32_t (&words)[4], uint32_t address) {
  if constexpr (kTransposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "r"(address));
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "r"(address));
  }
}

// clang-format off
#define ISOTONE_SUMS_4(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define ISOTONE_SUMS_16(i) ISOTONE_SUMS_4(i), ISOTONE_SUMS_4(i + 4), ISOTONE_SUMS_4(i + 8), ISOTONE_SUMS_4(i + 12)
#define ISOTONE_SUMS_64(i) ISOTONE_SUMS_16(i), ISOTONE_SUMS_16(i + 16), ISOTONE_SUMS_16(i + 32), ISOTONE_SUMS_16(i + 48)
#define ISOTONE_OPERANDS "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "l"(right), "n"(int{kTransposed})
#define ISOTONE_FIRST_16 "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15"
#define ISOTONE_FIRST_32 ISOTONE_FIRST_16 ",%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31"
#define ISOTONE_FIRST_64 ISOTONE_FIRST_32 ",%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47" \
                                          ",%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"
#define ISOTONE_FIRST_128 ISOTONE_FIRST_64 \
    ",%64,%65,%66,%67,%68,%69,%70,%71,%72,%73,%74,%75,%76,%77,%78,%79" \
    ",%80,%81,%82,%83,%84,%85,%86,%87,%88,%89,%90,%91,%92,%93,%94,%95" \
    ",%96,%97,%98,%99,%100,%101,%102,%103,%104,%105,%106,%107,%108,%109,%110,%111" \
    ",%112,%113,%114,%115,%116,%117,%118,%119,%120,%121,%122,%123,%124,%125,%126,%127"

template <int kWidth, bool kTransposed>
__device__ inline void multiply_warpgroup(float* sums, const uint32_t* left, uint64_t right) {
  if constexpr (kWidth == 32) {
    asm volatile("wgmma.mma_async.sync.aligned.m64n32k16.f32.f16.f16 {" ISOTONE_FIRST_16 "}, {%16,%17,%18,%19}, %20, 1, 1, 1, %21;"
                 : ISOTONE_SUMS_16(0) : ISOTONE_OPERANDS);
  } else if constexpr (kWidth == 64) {
    asm volatile("wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 {" ISOTONE_FIRST_32 "}, {%32,%33,%34,%35}, %36, 1, 1, 1, %37;"
                 : ISOTONE_SUMS_16(0), ISOTONE_SUMS_16(16) : ISOTONE_OPERANDS);
  } else if constexpr (kWidth == 128) {
    asm volatile("wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16 {" ISOTONE_FIRST_64 "}, {%64,%65,%66,%67}, %68, 1, 1, 1, %69;"
                 : ISOTONE_SUMS_64(0) : ISOTONE_OPERANDS);
  } else {
    asm volatile("wgmma.mma_async.sync.aligned.m64n256k16.f32.f16.f16 {" ISOTONE_FIRST_128 "}, {%128,%129,%130,%131}, %132, 1, 1, 1, %133;"
                 : ISOTONE_SUMS_64(0), ISOTONE_SUMS_64(64) : ISOTONE_OPERANDS);
  }
}
// clang-format on

// sums[16, kWidth] += left x tile^T, where `tile` is swizzled [kWidth, 64] in shared memory; or, when
// transposed, left x kWidth columns of a tile of [64, 64], from its group of eight `first_group`.
// Sum 4j + 2r + e is the lane's row r, at column 8j + 2t + e.
template <int kWidth, bool kTransposed>
__device__ inline void multiply_by_warp(float* sums, const Fragment& left, uint32_t tile,
                                        int first_group = 0) {
  const int lane = lane_index();
#pragma unroll
  for (int half = 0; half < 2; ++half) {
#pragma unroll
    for (int j = 0; j < kWidth / 8; ++j) {
      const int row = kTransposed ? 32 * half + lane : 8 * j + lane % 8;
      const int group = kTransposed ? first_group + j : 4 * half + lane / 8;
      uint32_t right[4];
      load_operands<kTransposed>(right, tile + row * 128 + (group ^ lane % 8) * 16);
      multiply_16x8(sums + 4 * j, left + 8 * half, right);
      multiply_16x8(sums + 4 * j, left + 8 * half + 4, right + 2);
    }
  }
}

// The same, but unless kByWarp four warps call it together, and it only starts the work.
template <int kWidth, bool kTransposed = false, bool kByWarp = !kHopper>
__device__ inline void multiply_tile(float* sums, const Fragment& left, uint32_t tile) {
  if constexpr (!kByWarp) {
    // 128-byte swizzle, with 1,024 bytes from one group of eight rows to the next.
    constexpr uint64_t kLayout = uint64_t{1} << 62 | uint64_t{64} << 32;
    const uint32_t start = 64 << 16 | (tile & 0x3ffff) >> 4;
#pragma unroll
    for (int k = 0; k < 4; ++k) {
      multiply_warpgroup<kWidth, kTransposed>(sums, left + 4 * k,
                                              kLayout | (start + k * (kTransposed ? 128 : 2)));
    }
  } else {
    multiply_by_warp<kWidth, kTransposed>(sums, left, tile);
  }
}

// Stops the compiler from moving a use of these registers across the asynchronous products.
template <int kCount>
__device__ inline void pin(float (&sums)[kCount]) {
  if constexpr (kHopper) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) asm volatile("" : "+f"(sums[i])::"memory");
  }
}

__device__ inline void pin(Fragment& words) {
  if constexpr (kHopper) {
#pragma unroll
    for (int i = 0; i < 16; ++i) asm volatile("" : "+r"(words[i])::"memory");
  }
}

__device__ inline void begin_products() {
  if constexpr (kHopper) asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

// Closes a group of products.
__device__ inline void commit_products() {
  if constexpr (kHopper) asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Waits until at most kPending groups are unfinished.
template <int kPending>
__device__ inline void await_products() {
  if constexpr (kHopper) asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

}  // namespace
}  // namespace isotone::cuda
