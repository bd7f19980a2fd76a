#if defined(__x86_64__)
#include "backend/cpu/simd/avx512.h"

namespace isotone::cpu {
namespace {

constexpr TileShape kPairTile{.vectors = 2, .tokens = 12};

ISOTONE_INLINE Words dot_pairs(Words sums, Words a, Words b) {
  asm("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
  return sums;
}

}  // namespace
}  // namespace isotone::cpu

#include "backend/cpu/kernels/training/all.h"
#include "backend/cpu/kernels/training/pairs.h"

const isotone::cpu::TrainingKernels& isotone::cpu::avx512_training_kernels() {
  return kTrainingKernels<&kPairKernels>;
}
#endif
