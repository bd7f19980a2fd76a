#if defined(__aarch64__)
#include "backend/cpu/simd/neon.h"

#include "backend/cpu/kernels/all.h"

const isotone::cpu::KernelSet& isotone::cpu::neon_kernels() { return kKernels; }
#endif
