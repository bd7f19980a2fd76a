// The kernels that take a block a row.
#pragma once

#include "backend/cuda/kernels/rows.cuh"

namespace isotone::cuda {
namespace {

__global__ __launch_bounds__(kRowThreads, 3) void narrow(const __grid_constant__ NarrowArguments a,
                                                         const int32_t* halted) {
  if (!begin_kernel(halted)) return;
  const int row = blockIdx.x;
  const float scale = narrow_row(
      a.source, row, {a.output.data + row * kChunkColumns, a.output.capacity * kChunkColumns, row % 8 * 8});
  if (threadIdx.x != 0) return;
  a.output.scales[row] = scale;
  if (scale != 1) atomicAdd(&a.source.guard.status->rescaled_rows, 1);
}

__global__ __launch_bounds__(kRowThreads) void norm_rows(const __grid_constant__ NormArguments a,
                                                         const int32_t* halted) {
  if (!begin_kernel(halted)) return;
  await_inputs();
  const NormedRow row(a.input.data + int64_t{blockIdx.x} * a.input.stride, a.input.width, a.norm);
  for (int i = threadIdx.x; i < a.input.width; i += kRowThreads)
    a.output.data[int64_t{blockIdx.x} * a.output.stride + i] = row[i];
}

}  // namespace
}  // namespace isotone::cuda
