// From a row to its experts: the router's product, the choice, and for a large step the grouping by expert.
#pragma once

#include <cfloat>

#include "backend/cuda/kernels/expert_arguments.h"
#include "backend/cuda/kernels/outlet.cuh"

namespace isotone::cuda {
namespace {

__device__ inline float add_products(float sum, const float4& x, const float4& y) {
  return fmaf(x.w, y.w, fmaf(x.z, y.z, fmaf(x.y, y.y, fmaf(x.x, y.x, sum))));
}

// A warp computes kRows by kColumns logits, with kDepth quads of each operand in flight for each lane. None
// of the three changes a sum's order. The grid is [rows / kRows, columns / kColumns / kRouterWarps].
template <int kRows, int kColumns, int kDepth>
__global__ __launch_bounds__(32 * kRouterWarps, 3) void router(const __grid_constant__ RouterArguments a,
                                                               const int32_t* halted) {
  if (!begin_kernel(halted)) return;
  const int width = a.input.width;
  const int first_row = blockIdx.x * kRows;
  const int first_column = (blockIdx.y * kRouterWarps + threadIdx.x / 32) * kColumns;
  float sums[kRows][kColumns] = {};
  float squares[kRows] = {};
#pragma unroll 1
  for (int done = 0; done < width; done += 128 * kDepth) {
    const auto load = [&](float4(&quads)[kDepth], const float* row) {
#pragma unroll
      for (int i = 0; i < kDepth; ++i) {
        const int k = done + 128 * i + 4 * lane_index();
        quads[i] = k < width ? *reinterpret_cast<const float4*>(row + k) : float4{};
      }
    };
    float4 weights[kColumns][kDepth], inputs[kRows][kDepth];
#pragma unroll
    for (int c = 0; c < kColumns; ++c)
      load(weights[c], a.weights + int64_t{min(first_column + c, a.output.width - 1)} * width);
    await_inputs();
#pragma unroll
    for (int r = 0; r < kRows; ++r)
      load(inputs[r], a.input.data + int64_t{min(first_row + r, a.rows - 1)} * a.input.stride);
    // Keeps all of the loads ahead of the first sum.
    __syncwarp();
#pragma unroll
    for (int i = 0; i < kDepth * kRows; ++i) {
      const float4& x = inputs[i % kRows][i / kRows];
      squares[i % kRows] = add_products(squares[i % kRows], x, x);
#pragma unroll
      for (int c = 0; c < kColumns; ++c)
        sums[i % kRows][c] = add_products(sums[i % kRows][c], x, weights[c][i / kRows]);
    }
  }
  float logit = 0;
#pragma unroll
  for (int r = 0; r < kRows; ++r) {
    const float mean = lane_sum(squares[r]) / width;
    const float gain = a.normalises ? rsqrtf(mean + a.epsilon) : 1;
#pragma unroll
    for (int c = 0; c < kColumns; ++c) {
      const float sum = lane_sum(sums[r][c]);
      if (lane_index() == r * kColumns + c) logit = sum * gain;
    }
  }
  const int row = first_row + lane_index() / kColumns;
  const int column = first_column + lane_index() % kColumns;
  if (lane_index() < kRows * kColumns && row < a.rows && column < a.output.width)
    a.output.data[int64_t{row} * a.output.stride + column] =
        a.bias != nullptr ? logit + a.bias[column] : logit;
}

// Larger for a higher rank, and never zero. NaN ranks with the lowest.
__device__ inline uint32_t key_of(float rank) {
  const uint32_t bits = __float_as_uint(fmaxf(rank + 0.0F, -FLT_MAX));
  return bits >> 31 ? ~bits : bits | 0x80000000;
}

// What a lane knows of one of its experts.
struct Candidate {
  float score;
  uint32_t key;  // zero once it is chosen, and beyond the last expert
};

// As program/routing.cpp, by a warp a row. A lane owns every 32nd expert: in registers if there are at most
// kFewExperts, and otherwise in shared memory.
template <bool kFew>
__global__ __launch_bounds__(32) void route(const __grid_constant__ RouteArguments a, const int32_t* halted) {
  if (!begin_kernel(halted)) return;
  constexpr int kOwn = kFewExperts / 32;
  const Routing& routing = a.routing;
  const int experts = a.logits.width;
  const int lane = lane_index();
  Candidate in_registers[kOwn];
  const auto for_own = [&](auto body) {
#pragma unroll 1
    for (int first = 0; first < (kFew ? 1 : experts); first += kFewExperts) {
#pragma unroll
      for (int j = 0; j < kOwn; ++j) {
        const int i = first + 32 * j + lane;
        body(i, kFew ? in_registers[j] : reinterpret_cast<Candidate*>(aligned_shared_memory())[i]);
      }
    }
  };
  const float* logits = a.logits.data + int64_t{blockIdx.x} * a.logits.stride;
  // The kernel ends only when its counts have been added to.
  for (int i = lane * 16; i < experts; i += 32 * 16) prefetch_line(a.counts + i);
  await_inputs();

  float highest = -INFINITY;
  for_own([&](int i, Candidate& own) { own.score = __ldcg(logits + min(i, experts - 1)); });
  for_own([&](int i, Candidate& own) {
    own.key = i < experts ? key_of(own.score) : 0;
    highest = fmaxf(highest, own.score);
  });
  highest = lane_max(highest);
  const bool softmax = routing.scoring == Routing::Scoring::softmax;
  if (softmax) for_own([&](int /*i*/, Candidate& own) { own.score = expf(own.score - highest); });
  if (!softmax) for_own([&](int /*i*/, Candidate& own) { own.score = sigmoid(own.score); });
  float total = 0;
  for_own([&](int i, Candidate& own) { total += i < experts ? own.score : 0; });
  total = lane_sum(total);
  const float unit = softmax || isnan(total) ? 1 / total : 1;
  for_own([&](int /*i*/, Candidate& own) { own.score *= unit; });
  if (a.selection_bias != nullptr) {
    for_own([&](int i, Candidate& own) {
      if (i < experts) own.key = key_of(own.score + a.selection_bias[i]);
    });
  }

  float sum = 0;
#pragma unroll 1
  for (int round = 0; round < routing.active; ++round) {
    uint32_t own_key = 0, own_best = 0;
    for_own([&](int i, Candidate& own) {
      if (own.key > own_key) own_key = own.key, own_best = i;
    });
    const uint32_t best_key = __reduce_max_sync(kAllLanes, own_key);
    const int best = __reduce_min_sync(kAllLanes, own_key == best_key ? own_best : ~0U);
    for_own([&](int i, Candidate& own) {
      if (i == best) own.key = 0, sum += own.score;
    });
  }
  const float factor = routing.normalise ? routing.scale / (lane_sum(sum) + routing.epsilon) : routing.scale;
  int next = blockIdx.x * routing.active;
  for_own([&](int i, Candidate& own) {
    const bool is_chosen = i < experts && own.key == 0;
    const uint32_t chosen = __ballot_sync(kAllLanes, is_chosen);
    const int pair = next + __popc(chosen & ((1U << lane) - 1));
    next += __popc(chosen);
    if (!is_chosen) return;
    const float weight = own.score * factor;
    a.choices[pair] = {i, a.expert_scales != nullptr ? weight * a.expert_scales[i] : weight, pair};
    atomicAdd(a.counts + i, 1ULL);
  });
}

// Gives each expert's pairs consecutive places, and cuts them into tiles. Places and tiles come in any order,
// which no result depends on. One block, with a word of shared memory for each expert.
__global__ __launch_bounds__(kGroupThreads) void group_pairs(const __grid_constant__ GroupArguments a,
                                                             const int32_t* halted) {
  if (!begin_kernel(halted)) return;
  __shared__ int places, small_tiles, large_tiles;
  auto* of_expert = reinterpret_cast<int*>(aligned_shared_memory());  // its pairs, and then its next place
  for (int i = threadIdx.x; i < a.experts; i += kGroupThreads) of_expert[i] = 0;
  if (threadIdx.x == 0) places = small_tiles = large_tiles = 0;
  await_inputs();
  __syncthreads();
#pragma unroll 4
  for (int pair = threadIdx.x; pair < a.pairs; pair += kGroupThreads)
    atomicAdd(of_expert + a.choices[pair].expert, 1);
  __syncthreads();
  for (int expert = threadIdx.x; expert < a.experts; expert += kGroupThreads) {
    const int rows = of_expert[expert];
    const int first = atomicAdd(&places, (rows + kPlaceMultiple - 1) / kPlaceMultiple * kPlaceMultiple);
    of_expert[expert] = first;
    int done = 0;
    const auto cut = [&](const TileList& list, int* count, int size, int spared) {
      const int tiles = (max(rows - done - spared, 0) + size - 1) / size;
      ExpertTile* to = list.tiles + atomicAdd(count, tiles);
      for (int i = 0; i < tiles; ++i, done += size) to[i] = {expert, first + done, min(size, rows - done)};
    };
    cut(a.large_tiles, &large_tiles, kLargeExpertTile, a.most_small_rows);
    cut(a.small_tiles, &small_tiles, kSmallExpertTile, 0);
  }
  __syncthreads();
  if (threadIdx.x == 0) *a.small_tiles.count = small_tiles, *a.large_tiles.count = large_tiles;
#pragma unroll 4
  for (int pair = threadIdx.x; pair < a.pairs; pair += kGroupThreads)
    a.choices[pair].place = atomicAdd(of_expert + a.choices[pair].expert, 1);
}

}  // namespace
}  // namespace isotone::cuda
