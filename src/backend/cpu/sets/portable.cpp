#include "backend/cpu/simd/portable.h"

#include "backend/cpu/kernels/all.h"

const isotone::cpu::KernelSet& isotone::cpu::portable_kernels() { return kKernels; }
