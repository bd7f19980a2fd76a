// For kernels with a thread an element, whose grid is [rows, width / blockDim.x].
#pragma once

#include "backend/cuda/kernels/arguments.h"

namespace isotone::cuda {
namespace {

__device__ inline int own_column() { return blockIdx.y * blockDim.x + threadIdx.x; }

__device__ inline float& own_element(const Activations& value, int row) {
  return value.data[int64_t{row} * value.stride + own_column()];
}

}  // namespace
}  // namespace isotone::cuda
