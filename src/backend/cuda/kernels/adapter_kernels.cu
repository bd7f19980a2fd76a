#include "backend/cuda/kernels/kernel_set.h"
#include "backend/cuda/kernels/low_rank.cuh"

namespace isotone::cuda {

template <>
AdapterKernels adapter_kernels<kHopper>() {
  return {.down = {adapter_down}, .up = {adapter_up}};
}

}  // namespace isotone::cuda
