#if defined(__aarch64__)
#include "backend/cpu/simd/neon.h"

#include "backend/cpu/kernels/training/all.h"

const isotone::cpu::TrainingKernels& isotone::cpu::neon_training_kernels() { return kTrainingKernels<>; }
#endif
