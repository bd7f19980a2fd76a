// The kernels around the experts' large products, and the product in f32 throughout.
#pragma once

#include "backend/cuda/kernels/expert_arithmetic.cuh"
#include "backend/cuda/kernels/own_element.cuh"
#include "backend/cuda/kernels/stored.cuh"

namespace isotone::cuda {
namespace {

// A block narrows a row into shared memory, and copies it to the place of each of its pairs.
__global__ __launch_bounds__(kRowThreads, 3) void narrow_inputs(const __grid_constant__ PairNarrowArguments a,
                                                                const int32_t* halted) {
  if (!begin_kernel(halted)) return;
  auto* narrowed = reinterpret_cast<uint16_t*>(aligned_shared_memory());
  const float scale = narrow_row(a.source, blockIdx.x, {narrowed, kChunkColumns, 0});
  if (threadIdx.x == 0) count_rescaled(a.source.guard, scale);
  // Two warps a pair.
  for (int pair = threadIdx.x / 64; pair < a.active; pair += kRowThreads / 64) {
    const int place = __ldcg(&a.choices[blockIdx.x * a.active + pair].place);
    if (threadIdx.x % 64 == 0) a.output.scales[place] = scale;
    for (int column = threadIdx.x % 64 * 8; column < a.source.padded_columns; column += 64 * 8) {
      *reinterpret_cast<uint4*>(a.output.data + swizzled(place, column, a.output.capacity)) =
          *reinterpret_cast<const uint4*>(narrowed + column);
    }
  }
}

// A warp a pair.
__global__ void narrow_hidden(const __grid_constant__ PairNarrowArguments a, const int32_t* halted) {
  if (!begin_kernel(halted)) return;
  await_inputs();
  const int pair = blockIdx.x * blockDim.y + threadIdx.y;
  if (pair >= a.pairs || !is_present(a.shifts, __ldcg(&a.choices[pair].expert))) return;
  const int place = __ldcg(&a.choices[pair].place);
  const float scale = narrow_by_warp(
      a.source, place,
      {a.output.data + place * kChunkColumns, a.output.capacity * kChunkColumns, place % 8 * 8});
  if (lane_index() != 0) return;
  a.output.scales[place] = scale;
  count_rescaled(a.source.guard, scale);
}

// A warp a pair and output column. The grid is [pairs, columns / blockDim.y].
__global__ void plain_expert_matmul(const __grid_constant__ PlainExpertArguments a, const int32_t* halted) {
  if (!begin_kernel(halted)) return;
  await_inputs();
  const int column = blockIdx.y * blockDim.y + threadIdx.y;
  if (column >= a.output.width) return;
  const Layout layout = layout_of(a.weights.type);
  const int expert = __ldcg(&a.choices[blockIdx.x].expert);
  if (!is_present(a.shifts, expert)) return;
  const int row = expert * a.output.width + column;
  const bool is_shifted = a.shifts.bytes != nullptr;
  StoredMatrix weights = a.weights;
  if (is_shifted) weights.data += __ldcg(a.shifts.bytes + expert);
  const float* input = a.input.data + int64_t{blockIdx.x / a.pairs_per_row} * a.input.stride;
  float sum = 0;
  for (int k = lane_index(); k < a.weights.columns; k += 32)
    sum = fmaf(read_weight(weights, layout, is_shifted ? column : row, k), input[k], sum);
  sum = lane_sum(sum);
  if (lane_index() == 0)
    a.output.data[int64_t{blockIdx.x} * a.output.stride + column] =
        a.bias != nullptr ? sum + a.bias[row] : sum;
}

// The grid's rows are pairs.
__global__ void gate_pairs(const __grid_constant__ GateArguments a, const int32_t* halted) {
  if (!begin_kernel(halted)) return;
  await_inputs();
  if (own_column() >= a.gates.width || !is_present(a.shifts, __ldcg(&a.choices[blockIdx.x].expert))) return;
  const int place = __ldcg(&a.choices[blockIdx.x].place);
  own_element(a.gates, place) =
      apply_gate(a.gate, {own_element(a.gates, place), own_element(a.factors, place)});
}

// A thread four columns of a row.
__global__ void combine_pairs(const __grid_constant__ CombineArguments a, const int32_t* halted) {
  if (!begin_kernel(halted)) return;
  await_inputs();
  const int column = 4 * own_column();
  if (column >= a.output.width) return;
  const int64_t offset = int64_t{blockIdx.x} * a.output.stride + column;
  const float4 residual = load_quad(a.residual + offset, a.residual != nullptr);
  float4 sum{};
#pragma unroll 4
  for (int i = 0; i < a.active; ++i) {
    const Choice choice = a.choices[blockIdx.x * a.active + i];
    const float4 x = load_quad(a.input.data + int64_t{choice.place} * a.input.stride + column, true);
    sum = {sum.x + choice.weight * x.x, sum.y + choice.weight * x.y, sum.z + choice.weight * x.z,
           sum.w + choice.weight * x.w};
  }
  *reinterpret_cast<float4*>(a.output.data + offset) = {sum.x + residual.x, sum.y + residual.y,
                                                        sum.z + residual.z, sum.w + residual.w};
}

}  // namespace
}  // namespace isotone::cuda
