#include "backend/cuda/kernels/kernel_set.h"
#include "backend/cuda/kernels/matvec.cuh"
#include "backend/cuda/kernels/matvec_split.cuh"

namespace isotone::cuda {

template <>
DraftKernels draft_kernels<kHopper>() {
  return {.matvec = {matvec<true>}, .split_matvec = {matvec_split}};
}

}  // namespace isotone::cuda
