// The experts' products in a step of few rows. As in matvec.cuh, each block narrows its input for itself,
// and each warp streams one segment of one panel at a time.
#pragma once

#include "backend/cuda/kernels/expert_arithmetic.cuh"
#include "backend/cuda/kernels/tile_stream.cuh"

namespace isotone::cuda {
namespace {

// Narrows the rows of all of a block's pairs at once. False if one needs the guard, or they are not whole
// quads.
__device__ inline bool narrow_pairs_quickly(const RowSource& source, int first_row, int rows,
                                            uint16_t* narrowed) {
  constexpr int kQuads = 3;
  const int width = source.input.width;
  const int total = rows * source.padded_columns;
  if (width % 4 != 0) return false;
  float largest = 0;
  int first = 4 * threadIdx.x;
#pragma unroll 1
  do {
    const float* from[kQuads];
#pragma unroll
    for (int i = 0; i < kQuads; ++i) {
      const unsigned at = first + i * 4 * kRowThreads;
      const int row = at / source.padded_columns, column = at - row * source.padded_columns;
      from[i] = row < rows && column < width
                    ? source.input.data + int64_t{first_row + row} * source.input.stride + column
                    : nullptr;
      // Keeps all of this ahead of the wait.
      asm volatile("" : "+l"(from[i]));
    }
    await_inputs();
    float4 quads[kQuads];
#pragma unroll
    for (int i = 0; i < kQuads; ++i) quads[i] = load_quad(from[i], from[i] != nullptr);
#pragma unroll
    for (int i = 0; i < kQuads; ++i, first += 4 * kRowThreads) {
      const float4& q = quads[i];
      largest = fmaxf(fmaxf(largest, fmaxf(fabsf(q.x), fabsf(q.y))), fmaxf(fabsf(q.z), fabsf(q.w)));
      if (first < total)
        *reinterpret_cast<uint2*>(narrowed + first) = {narrow_pair(q.x, q.y), narrow_pair(q.z, q.w)};
    }
  } while (first < total);
  return !__syncthreads_or(largest > source.guard.threshold);
}

// A block takes a few panels for one pair or, when it combines, for all of a row's pairs. The grid is
// [shares of the panels, pairs or rows]. Little time is spent on the products, so whatever can be is worked
// out before the inputs arrive.
template <bool kCombines>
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

  // A piece is one panel of one pair. Tasks are numbered by segment and then piece, which spreads the short
  // last segments over the multiprocessor's schedulers.
  const int pairs = kCombines ? a.active : 1;
  const Choice* choices = a.choices + blockIdx.y * pairs;
  const int begin = int64_t{blockIdx.x} * product.panels / gridDim.x;
  const int pieces = (int64_t{blockIdx.x + 1} * product.panels / gridDim.x - begin) * pairs;
  const int tasks = pieces * product.segments;
  struct Task {
    int segment, panel, pair;
  };
  const auto task_at = [&](int index) {
    const int piece = index % pieces;
    return Task{index / pieces, begin + piece / pairs, piece % pairs};
  };
  TileStream stream(rings + warp * a.ring_bytes, shared_address(barriers[warp]));
  const auto open = [&](const Task& task, int expert) {
    stream.open(product, own_weights(product, a.shifts, expert), task.panel, task.segment);
  };
  Task task = task_at(warp);
  // Each thread will finish two rows of one piece.
  const int own = min(static_cast<int>(threadIdx.x) / kRowPairs, pieces - 1);
  const int own_rows = threadIdx.x % kRowPairs;
  Task finished = task_at(own);
  int input_row = blockIdx.y / a.active;
  asm volatile("" : "+r"(task.segment), "+r"(task.panel), "+r"(finished.panel), "+r"(input_row));
  // The first product lets nothing start until the routing has ended. So the last may read the choices,
  // and load its weights, while the first still runs.
  if (!kCombines) await_inputs();
  const int first_expert = __ldcg(&choices[task.pair].expert);
  const int own_expert = kCombines ? __ldcg(&choices[finished.pair].expert) : first_expert;
  const float weight = kCombines ? __ldcg(&choices[finished.pair].weight) : 1;
  let_next_kernel_start();
  if (warp < tasks) open(task, first_expert);
  const ExpertOutlet outlet(product, a.shifts, own_expert, finished.panel * kPanelRows + 2 * own_rows);
  const bool finishes = threadIdx.x / kRowPairs < pieces && outlet.column < part.output.width;
  const int64_t offset = int64_t{blockIdx.y} * part.output.stride + outlet.column;

  float row_scale = 1;
  if constexpr (!kCombines) {
    row_scale = narrow_row(a.source, input_row, {narrowed, kChunkColumns, 0});
    if (threadIdx.x == 0 && blockIdx.x == 0 && blockIdx.y == input_row * a.active)
      count_rescaled(a.source.guard, row_scale);
  } else if (!narrow_pairs_quickly(a.source, blockIdx.y * pairs, pairs, narrowed)) {
    await_inputs();
#pragma unroll 1
    for (int pair = warp; pair < pairs; pair += kMatvecWarps) {
      const float scale = narrow_by_warp(a.source, blockIdx.y * pairs + pair,
                                         {narrowed + pair * product.padded_columns, kChunkColumns, 0});
      if (lane == 0) row_scales[pair] = scale;
      if (lane == 0 && blockIdx.x == 0) count_rescaled(a.source.guard, scale);
    }
    __syncthreads();
    row_scale = row_scales[finished.pair];
  }
  const float2 residual =
      load_pair(part.residual + offset, kCombines && part.residual != nullptr && finishes);

#pragma unroll 1
  for (int index = warp; index < tasks; index += kMatvecWarps) {
    // All eight rows of the operand are the same one.
    const uint32_t input = shared_address(narrowed + task.pair * product.padded_columns +
                                          task.segment * product.segment_columns + lane / 8 * 8);
    float sums[4] = {};
    with_packed_type(part.weights.type,
                     [&](auto tag) { stream.multiply<decltype(tag)::value>(sums, input); });
    if (lane % 4 == 0) results[index][lane / 4] = {sums[0], sums[2]};
    if (index + kMatvecWarps >= tasks) break;
    task = task_at(index + kMatvecWarps);
    open(task, __ldcg(&choices[task.pair].expert));
  }
  __syncthreads();

  const auto add_up = [&](int first, int step, int count) {
    float2 sum{};
#pragma unroll 4
    for (int i = 0; i < count; ++i) {
      const float2 more = results[first + i * step][own_rows];
      sum.x += more.x, sum.y += more.y;
    }
    return sum;
  };
  float2 value{};
  if (finishes) {
    value = add_up(own, pieces, product.segments);
    value = outlet.finish(value.x, value.y, row_scale);
  }
  if constexpr (kCombines) {
    if (finishes) results[own][own_rows] = {weight * value.x, weight * value.y};
    __syncthreads();
    if (!finishes || finished.pair != 0) return;
    value = add_up(own, 1, pairs);
    value.x += residual.x, value.y += residual.y;
  }
  if (finishes && product.gated) part.output.data[offset] = apply_gate(a.gate, value);
  if (finishes && !product.gated) *reinterpret_cast<float2*>(part.output.data + offset) = value;
}

}  // namespace
}  // namespace isotone::cuda
