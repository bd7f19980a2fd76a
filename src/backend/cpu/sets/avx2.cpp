#if defined(__x86_64__)
#include "backend/cpu/simd/avx2.h"

#include "backend/cpu/kernels/all.h"

const isotone::cpu::KernelSet& isotone::cpu::avx2_kernels() { return kKernels; }
#endif
