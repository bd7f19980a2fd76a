#if defined(__x86_64__)
#include "backend/cpu/simd/avx512.h"

#include "backend/cpu/kernels/all.h"

const isotone::cpu::KernelSet& isotone::cpu::avx512_vnni_kernels() { return kKernels; }
#endif
