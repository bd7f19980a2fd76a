#if defined(__x86_64__)
#include "backend/cpu/simd/avx2.h"

namespace isotone::cpu {
namespace {

constexpr TileShape kPairTile{.vectors = 2, .tokens = 6};

ISOTONE_INLINE Words dot_pairs(Words sums, Words a, Words b) {
  sums += as<Words>(_mm256_madd_epi16(as<__m256i>(a), as<__m256i>(b)));
  // This keeps g++ from computing the products ahead of their sums, which spills.
  asm volatile("" : "+x"(sums));
  return sums;
}

}  // namespace
}  // namespace isotone::cpu

#include "backend/cpu/kernels/training/all.h"
#include "backend/cpu/kernels/training/pairs.h"

const isotone::cpu::TrainingKernels& isotone::cpu::avx2_training_kernels() {
  return kTrainingKernels<&kPairKernels>;
}
#endif
