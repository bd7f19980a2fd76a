// The product of a few rows that are too long for matvec.cuh's shared memory. A block takes one segment of
// sixteen panels, and so narrows only those columns. The block that ends last adds the segments.
#pragma once

#include "backend/cuda/kernels/draft_arguments.h"
#include "backend/cuda/kernels/outlet.cuh"
#include "backend/cuda/kernels/rows_together.cuh"
#include "backend/cuda/kernels/tile_stream.cuh"

namespace isotone::cuda {
namespace {

// Multiplies each row by its factor first, if there are any. True if an element is too large. Synchronises
// the block.
__device__ inline bool narrow_segment(const MatvecArguments& a, int segment, const float* factors,
                                      uint16_t* to) {
  const Activations& input = a.source.input;
  const int columns = a.product.segment_columns;
  float largest = 0;
#pragma unroll 1
  for (int own = 4 * threadIdx.x; own < columns; own += 4 * kRowThreads) {
    const int column = segment * columns + own;
    float4 x[kSplitRows];
#pragma unroll
    for (int row = 0; row < kSplitRows; ++row)
      x[row] =
          load_quad(input.data + row * input.stride + column, row < a.product.rows && column < input.width);
#pragma unroll
    for (int row = 0; row < kSplitRows; ++row) {
      if (row >= a.product.rows) continue;
      float4& q = x[row];
      largest = largest_of(largest, q);
      if (factors != nullptr)
        q = {q.x * factors[row], q.y * factors[row], q.z * factors[row], q.w * factors[row]};
      store_narrowed(to + row * (columns + kMatvecRowPadding) + own, q);
    }
  }
  return __syncthreads_or(largest > a.source.guard.threshold);
}

// The guard's factor for each whole row.
__device__ inline void find_factors(const MatvecArguments& a, float* factors, bool counts) {
  const Activations& input = a.source.input;
#pragma unroll 1
  for (int row = 0; row < a.product.rows; ++row) {
    float largest = 0;
#pragma unroll 1
    for (int i = threadIdx.x; i < input.width; i += kRowThreads)
      largest = fmaxf(largest, fabsf(__ldcg(input.data + row * input.stride + i)));
    const float factor = guard_factor(a.source.guard.threshold, reduce_row<true>(largest));
    if (threadIdx.x == 0) factors[row] = factor;
    if (threadIdx.x == 0 && counts && factor != 1) atomicAdd(&a.source.guard.status->rescaled_rows, 1);
    __syncthreads();
  }
}

enum class Arrival { early, last, last_and_too_large };

// Publishes the block's sums, which its threads have stored.
__device__ inline Arrival arrive(uint32_t* counter, int segments, bool too_large) {
  constexpr uint32_t kTooLarge = 1 << 16;
  __shared__ uint32_t total;
  __syncthreads();
  if (threadIdx.x == 0) {
    const uint32_t own = too_large ? kTooLarge + 1 : 1;
    uint32_t earlier;
    asm volatile("atom.acq_rel.gpu.global.add.u32 %0, [%1], %2;"
                 : "=r"(earlier)
                 : "l"(counter), "r"(own)
                 : "memory");
    if ((earlier + own) % kTooLarge == segments) *counter = 0;
    total = earlier + own;
  }
  __syncthreads();
  if (total % kTooLarge != segments) return Arrival::early;
  return total < kTooLarge ? Arrival::last : Arrival::last_and_too_large;
}

// `sums` is the thread's place among those of the first segment.
__device__ inline float4 add_published(const float4* sums, int segments) {
  constexpr int kTogether = 8;
  float4 total{};
#pragma unroll 1
  for (int first = 0; first < segments; first += kTogether) {
    float4 loaded[kTogether];
#pragma unroll
    for (int i = 0; i < kTogether; ++i)
      loaded[i] = first + i < segments ? __ldcg(sums + (first + i) * kRowThreads) : float4{};
#pragma unroll
    for (const float4& more : loaded)
      total = {total.x + more.x, total.y + more.y, total.z + more.z, total.w + more.w};
  }
  return total;
}

// For one matrix, with no norm and no gate. No block sees a whole row, so each assumes that the guard is not
// needed. If one finds otherwise, the last does every segment again.
__global__ __launch_bounds__(kRowThreads, 2) void matvec_split(const __grid_constant__ SplitArguments split,
                                                               const int32_t* halted) {
  if (!begin_kernel(halted)) return;
  __shared__ uint64_t barriers[kMatvecWarps][kMatvecSlots];
  __shared__ float factors[kSplitRows];
  const MatvecArguments& a = split.matvec;
  const Product& product = a.product;
  const ProductPart& part = product.parts[0];
  const int group = blockIdx.x / product.segments;
  // A spare block holds its multiprocessor's place, so that the next product spreads out evenly.
  if (group * kMatvecWarps >= product.panels) return await_inputs();
  const int warp = warp_index();
  const int lane = lane_index();
  const bool works = group * kMatvecWarps + warp < product.panels;
  const int panel = min(group * kMatvecWarps + warp, product.panels - 1);
  uint8_t* rings = aligned_shared_memory();
  auto* narrowed = reinterpret_cast<uint16_t*>(rings + kMatvecWarps * a.ring_bytes);
  const uint32_t input = shared_address(
      narrowed + min(lane % 8, product.rows - 1) * (product.segment_columns + kMatvecRowPadding) +
      lane / 8 * 8);
  const int row = lane % 4 * 2;
  const Outlet outlet(product, part, panel);
  const bool finishes = works && row < product.rows && outlet.inside;
  const bool has_second = finishes && row + 1 < product.rows;

  TileStream stream(rings + warp * a.ring_bytes, shared_address(barriers[warp]));
  float4 total{};
  float2 residuals[2] = {};
  bool guarded = false;
#pragma unroll 1
  for (int segment = blockIdx.x % product.segments; segment < product.segments;) {
    if (works) stream.open(product, part.weights, panel, segment);
    await_inputs();
    const bool too_large = narrow_segment(a, segment, guarded ? factors : nullptr, narrowed);
    float sums[4] = {};
    if (works)
      with_packed_type(part.weights.type,
                       [&](auto tag) { stream.multiply<decltype(tag)::value>(sums, input); });
    if (guarded) {
      total = {total.x + sums[0], total.y + sums[1], total.z + sums[2], total.w + sums[3]};
      ++segment;
      __syncthreads();
      continue;
    }
    float4* published =
        reinterpret_cast<float4*>(split.partial_sums) + group * product.segments * kRowThreads + threadIdx.x;
    if (finishes) __stcg(published + segment * kRowThreads, {sums[0], sums[1], sums[2], sums[3]});
    if (part.residual != nullptr) {
      residuals[0] = load_pair(part.residual + outlet.offset(part, row), finishes);
      residuals[1] = load_pair(part.residual + outlet.offset(part, row + 1), has_second);
    }
    const Arrival arrival = arrive(split.arrivals + group, product.segments, too_large);
    if (arrival == Arrival::early) return;
    if (arrival == Arrival::last) {
      if (finishes) total = add_published(published, product.segments);
      break;
    }
    find_factors(a, factors, /*counts=*/group == 0);
    guarded = true;
    segment = 0;
  }
  const auto scale_of = [&](int own, bool wanted) { return guarded && wanted ? 1 / factors[own] : 1; };
  float* output = part.output.data + outlet.offset(part, row);
  outlet.store<Ending::sum>(output, finishes, total.x, total.z, scale_of(row, finishes), residuals[0], {});
  outlet.store<Ending::sum>(output + part.output.stride, has_second, total.y, total.w,
                            scale_of(row + 1, has_second), residuals[1], {});
}

}  // namespace
}  // namespace isotone::cuda
