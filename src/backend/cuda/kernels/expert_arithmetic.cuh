// The arithmetic around an expert's products, for small steps and large alike.
#pragma once

#include "backend/cuda/kernels/expert_arguments.h"
#include "backend/cuda/kernels/outlet.cuh"
#include "backend/cuda/kernels/rows.cuh"

namespace isotone::cuda {
namespace {

// The comparisons let NaN through.
__device__ inline float clamped_gate(const ClampedGate& clamp, float gate, float factor) {
  gate = gate > clamp.limit ? clamp.limit : gate;
  factor = factor > clamp.limit ? clamp.limit : factor < -clamp.limit ? -clamp.limit : factor;
  return gate * sigmoid(clamp.slope * gate) * (factor + 1);
}

__device__ inline float apply_gate(const Gate& gate, float2 pair) {
  if (gate.is_clamped) return clamped_gate(gate.clamp, pair.x, pair.y);
  return (gate.activation == Activation::silu ? silu(pair.x) : activate(gate.activation, pair.x)) * pair.y;
}

__device__ inline bool is_present(const ExpertShifts& shifts, int expert) {
  return shifts.bytes == nullptr || __ldcg(shifts.bytes + expert) != ExpertShifts::kAbsent;
}

// One expert's matrix.
__device__ inline PackedMatrix own_weights(const Product& product, const ExpertShifts& shifts, int expert) {
  PackedMatrix weights = product.parts[0].weights;
  const int64_t band = int64_t{expert} * product.bands;
  int64_t tiles = band * (weights.tiles_per_panel * kBandPanels * weights.tile_bytes);
  int64_t scales = band * kBandRows * sizeof(float);
  if (shifts.bytes != nullptr) tiles = scales = __ldcg(shifts.bytes + expert);
  weights.tiles += tiles;
  weights.row_scales = reinterpret_cast<float*>(reinterpret_cast<uint8_t*>(weights.row_scales) + scales);
  return weights;
}

// Finishes the sums of rows `row` and `row` + 1 of an expert's matrix.
struct ExpertOutlet {
  float2 scales;
  float2 bias;
  int column;

  __device__ ExpertOutlet(const Product& product, const ExpertShifts& shifts, int expert, int row)
      : column(product.gated ? row / 2 : row) {
    const ProductPart& part = product.parts[0];
    const int64_t index = int64_t{expert} * product.bands * kBandRows + row;
    scales = load_pair(own_weights(product, shifts, expert).row_scales + row, true);
    bias = load_pair(part.bias + index, part.bias != nullptr);
  }

  __device__ float2 finish(float even, float odd, float row_scale) const {
    return {even * scales.x * row_scale + bias.x, odd * scales.y * row_scale + bias.y};
  }
};

// As narrow_row() without a norm, by one warp, once the inputs are there.
__device__ inline float narrow_by_warp(const RowSource& source, int row, const NarrowTarget& target) {
  constexpr int kQuads = 6;
  const float* values = source.input.data + int64_t{row} * source.input.stride;
  const int width = source.input.width;
  float factor = 1;
#pragma unroll 1
  for (;;) {
    float largest = 0;
#pragma unroll 1
    for (int first = 4 * lane_index(); first < source.padded_columns; first += 128 * kQuads) {
      float4 quads[kQuads];
#pragma unroll
      for (int i = 0; i < kQuads; ++i)
        quads[i] = load_quad(values + first + 128 * i, first + 128 * i < width);
#pragma unroll
      for (int i = 0; i < kQuads; ++i) {
        const int column = first + 128 * i;
        const float4 q{quads[i].x, column + 1 < width ? quads[i].y : 0, column + 2 < width ? quads[i].z : 0,
                       column + 3 < width ? quads[i].w : 0};
        largest = fmaxf(fmaxf(largest, fmaxf(fabsf(q.x), fabsf(q.y))), fmaxf(fabsf(q.z), fabsf(q.w)));
        if (column < source.padded_columns) {
          *reinterpret_cast<uint2*>(target.at(column)) = {narrow_pair(q.x * factor, q.y * factor),
                                                          narrow_pair(q.z * factor, q.w * factor)};
        }
      }
    }
    const float needed = guard_factor(source.guard.threshold, lane_max(largest));
    if (needed == factor) return 1 / factor;
    factor = needed;
  }
}

__device__ inline void count_rescaled(const Guard& guard, float scale) {
  if (scale != 1) atomicAdd(&guard.status->rescaled_rows, 1);
}

}  // namespace
}  // namespace isotone::cuda
