// Operations that treat each element by itself.
#pragma once

#include "backend/cuda/kernels/outlet.cuh"
#include "backend/cuda/kernels/own_element.cuh"
#include "backend/cuda/kernels/unpack.cuh"

namespace isotone::cuda {
namespace {

// The whole warp calls this, for 32 columns of one chunk.
__device__ inline float read_packed(const PackedMatrix& matrix, int row, int column) {
  const int chunk = column / kChunkColumns;
  Fragment weights;
  unpack(matrix.type, weights, tile_address(matrix, row / kPanelRows, chunk / matrix.tile_chunks),
         chunk % matrix.tile_chunks);
  uint32_t pair = 0;
#pragma unroll
  for (int u = 0; u < 8; ++u) {
    const uint32_t word = __shfl_sync(kAllLanes, row % 2 ? weights[2 * u + 1] : weights[2 * u],
                                      row % kPanelRows / 2 * 4 + column % 8 / 2);
    if (u == column % kChunkColumns / 8) pair = word;
  }
  return __half2float(__ushort_as_half(pair >> column % 2 * 16)) * matrix.row_scales[row];
}

__global__ void embed(const __grid_constant__ EmbedArguments a, const int32_t* halted) {
  if (!begin_kernel(halted)) return;
  await_inputs();
  const RowPlace place = a.places[blockIdx.x];
  const int row = a.index == Embed::Index::position  ? place.position
                  : a.index == Embed::Index::segment ? a.origins[blockIdx.x].segment
                  : place.token >= 0                 ? place.token
                                                     : a.sampled[-1 - place.token];
  const bool inside = own_column() < a.output.width;
  float value = 0;
  if (a.stored.data == nullptr) {
    value = read_packed(a.packed, row, own_column());
  } else if (inside) {
    value = read_weight(a.stored, layout_of(a.stored.type), row, own_column());
  }
  if (inside) own_element(a.output, blockIdx.x) = value;
}

__global__ void elementwise(const __grid_constant__ ElementwiseArguments a, const int32_t* halted) {
  if (!begin_kernel(halted)) return;
  await_inputs();
  if (own_column() >= a.output.width) return;
  const float left = a.left.data[int64_t{blockIdx.x} * a.left.stride + own_column() / a.run];
  const float right = a.right.data ? own_element(a.right, blockIdx.x) : 1;
  own_element(a.output, blockIdx.x) = a.adds ? left + right : activate(a.activation, left) * right;
}

__device__ inline float round_to(DType type, float x) {
  if (type == DType::f16) return __half2float(__float2half_rn(x));
  if (type != DType::bf16 || isnan(x)) return x;
  const uint32_t bits = __float_as_uint(x);
  return __uint_as_float((bits + 0x7fff + (bits >> 16 & 1)) & 0xffff0000);
}

__global__ void map_elements(const __grid_constant__ MapArguments a, const int32_t* halted) {
  if (!begin_kernel(halted)) return;
  await_inputs();
  if (own_column() >= a.output.width) return;
  const int column = own_column() / a.kept * a.period + a.first + own_column() % a.kept;
  float x = a.input.data[int64_t{blockIdx.x} * a.input.stride + column] * a.factor;
  if (a.soft_cap != 0) x = a.soft_cap * tanhf(x / a.soft_cap);
  own_element(a.output, blockIdx.x) = round_to(a.type, x);
}

__global__ void select_rows(const __grid_constant__ SelectArguments a, const int32_t* halted) {
  if (!begin_kernel(halted)) return;
  await_inputs();
  if (own_column() < a.output.width)
    own_element(a.output, blockIdx.x) = own_element(a.input, a.rows[blockIdx.x]);
}

}  // namespace
}  // namespace isotone::cuda
