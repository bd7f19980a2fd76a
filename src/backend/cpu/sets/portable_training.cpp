#include "backend/cpu/simd/portable.h"

#include "backend/cpu/kernels/training/all.h"

const isotone::cpu::TrainingKernels& isotone::cpu::portable_training_kernels() { return kTrainingKernels<>; }
