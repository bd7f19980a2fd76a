// The experts' products in a step of few rows. As in matvec.cuh, each block narrows its input for itself,
// and each warp streams one segment of one panel at a time.
#pragma once

#include "backend/cuda/kernels/expert_arithmetic.cuh"
#include "backend/cuda/kernels/tile_stream.cuh"

namespace isotone::cuda {
namespace {

// A block takes a few panels for one pair or, when it combines, for all of a row's pairs. The grid is
// [shares of the panels, pairs or rows].
__global__ __launch_bounds__(kRowThreads,
                             2) void expert_matvec(const __grid_constant__ ExpertMatvecArguments a,
                                                   const int32_t* halted) {
  if (halted != nullptr && *halted != 0) return;
  constexpr int kRowPairs = kPanelRows / 2;
  __shared__ uint64_t barriers[kMatvecWarps][kMatvecSlots];
  __shared__ float2 results[kMostExpertTasks][kRowPairs];
  __shared__ float row_scales[kMostExpertTasks];
  const Product& product = a.product;
  const ProductPart& part = product.parts[0];
  const int warp = warp_index();
  const int lane = lane_index();
  uint8_t* rings = aligned_shared_memory();
  auto* narrowed = reinterpret_cast<uint16_t*>(rings + kMatvecWarps * a.ring_bytes);

  // Tasks are numbered by panel, then pair, then segment. A piece is the tasks of one panel and pair.
  const int pairs = a.combines ? a.active : 1;
  const Choice* choices = a.choices + blockIdx.y * pairs;
  const int begin = int64_t{blockIdx.x} * product.panels / gridDim.x;
  const int pieces = (int64_t{blockIdx.x + 1} * product.panels / gridDim.x - begin) * pairs;
  const int tasks = pieces * product.segments;
  TileStream stream(rings + warp * a.ring_bytes, shared_address(barriers[warp]));
  const auto open = [&](int task) {
    if (task >= tasks) return;
    const int piece = task / product.segments;
    const int expert = __ldcg(&choices[piece % pairs].expert);
    stream.open(product, own_weights(product, a.shifts, expert), begin + piece / pairs,
                task % product.segments);
  };
  // Each thread will finish two rows of one piece.
  const int own = min(static_cast<int>(threadIdx.x) / kRowPairs, pieces - 1);
  const int own_pair = threadIdx.x % kRowPairs;
  // The first product lets nothing start until the routing has ended. So the last may read the choices,
  // and load its weights, while the first still runs.
  if (!a.combines) await_inputs();
  let_next_kernel_start();
  const int own_expert = __ldcg(&choices[own % pairs].expert);
  open(warp);
  const ExpertOutlet outlet(product, a.shifts, own_expert, (begin + own / pairs) * kPanelRows + 2 * own_pair);
  const bool finishes = threadIdx.x / kRowPairs < pieces && outlet.column < part.output.width;
  const int64_t offset = int64_t{blockIdx.y} * part.output.stride + outlet.column;

  if (a.combines) {
    await_inputs();
#pragma unroll 1
    for (int pair = warp; pair < pairs; pair += kMatvecWarps) {
      const float scale = narrow_by_warp(a.source, blockIdx.y * pairs + pair,
                                         {narrowed + pair * product.padded_columns, kChunkColumns, 0});
      if (lane == 0) row_scales[pair] = scale;
      if (lane == 0 && blockIdx.x == 0) count_rescaled(a.source.guard, scale);
    }
    __syncthreads();
  } else {
    const float scale = narrow_row(a.source, blockIdx.y / a.active, {narrowed, kChunkColumns, 0});
    if (threadIdx.x == 0) row_scales[0] = scale;
    if (threadIdx.x == 0 && blockIdx.x == 0 && blockIdx.y % a.active == 0)
      count_rescaled(a.source.guard, scale);
  }
  const float weight = __ldcg(&choices[own % pairs].weight);
  const float2 residual = load_pair(part.residual + offset, part.residual != nullptr && finishes);

#pragma unroll 1
  for (int task = warp; task < tasks; task += kMatvecWarps) {
    // All eight rows of the operand are the same one.
    const uint32_t input =
        shared_address(narrowed + task / product.segments % pairs * product.padded_columns +
                       task % product.segments * product.segment_columns + lane / 8 * 8);
    float sums[4] = {};
    with_packed_type(part.weights.type,
                     [&](auto tag) { stream.multiply<decltype(tag)::value>(sums, input); });
    open(task + kMatvecWarps);
    if (lane % 4 == 0) results[task][lane / 4] = {sums[0], sums[2]};
  }
  __syncthreads();

  const auto result = [&](int piece, int segment) -> float2& {
    return results[piece * product.segments + segment][own_pair];
  };
  float2 value{};
  if (finishes) {
    for (int i = 0; i < product.segments; ++i) value.x += result(own, i).x, value.y += result(own, i).y;
    value = outlet.finish(value.x, value.y, row_scales[own % pairs]);
  }
  if (a.combines) {
    if (finishes) result(own, 0) = {weight * value.x, weight * value.y};
    __syncthreads();
    if (!finishes || own % pairs != 0) return;
    value = {};
    for (int i = 0; i < pairs; ++i) value.x += result(own + i, 0).x, value.y += result(own + i, 0).y;
    value.x += residual.x, value.y += residual.y;
  }
  if (finishes && product.gated) part.output.data[offset] = apply_gate(a.gate, value);
  if (finishes && !product.gated) *reinterpret_cast<float2*>(part.output.data + offset) = value;
}

}  // namespace
}  // namespace isotone::cuda
