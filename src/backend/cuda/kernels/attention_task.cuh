// What both flash-attention kernels share. Resident blocks work through pairs of a task and a KV head.
// One warp streams keys and values through a ring in shared memory. For the other warps, each pair of a
// task's row and a query head is one row of a tensor-core operand.
#pragma once

#include "backend/cuda/kernels/cached_keys.cuh"
#include "backend/cuda/kernels/softmax.cuh"

namespace isotone::cuda {
namespace {

// The kernels are compiled twice, so that the usual attention pays nothing for caps, sinks and looking ahead.
constexpr bool kVaried = ISOTONE_VARIED_ATTENTION;

constexpr float kLog2E = 1.44269504F;
constexpr int kSegmentBlocks = kSegmentPositions / kBlockPositions;
constexpr int kStripBytes = kBlockPositions * kChunkColumns * 2;

__device__ inline int first_seen(const AttentionArguments& a, int position) {
  return a.window > 0 ? max(0, position + 1 - a.window) : 0;
}

// How far ahead the rows of one sequence see.
struct Horizon {
  int reach = 0;
  int limit = 0;

  __device__ Horizon(const AttentionArguments& a, int row) {
    if (!kVaried || a.origins == nullptr) return;
    const SequencePlace& sequence = a.sequences[a.origins[row].sequence];
    reach = a.window > 0 ? min(a.window - 1, sequence.rows) : sequence.rows;
    limit = sequence.first_position + sequence.rows - 1;
  }
  __device__ int last_seen(int position) const { return reach > 0 ? min(position + reach, limit) : position; }
};

// A sink is a segment before the first, with one score and no value.
__device__ inline SegmentFold first_fold(const AttentionArguments& a, int head) {
  return kVaried && a.sinks != nullptr ? SegmentFold{a.sinks[head] * kLog2E, 1} : SegmentFold{};
}

struct Assignment {
  AttentionTask task;
  int kv_head;
  Horizon horizon;
  int last_position;
  int begin, end;  // blocks of the sequence

  __device__ Assignment(const AttentionArguments& a, const TaskList& list, int index)
      : task(list.tasks[index / a.cache.kv_heads]),
        kv_head(index % a.cache.kv_heads),
        horizon(a, task.first_row) {
    last_position = task.first_position + task.rows - 1;
    begin = first_seen(a, task.first_position) / kBlockPositions;
    end = horizon.last_seen(last_position) / kBlockPositions + 1;
    if (task.segment >= 0) {
      begin = max(begin, task.segment * kSegmentBlocks);
      end = min(end, (task.segment + 1) * kSegmentBlocks);
    }
    begin = uniform(begin), end = uniform(end);
  }
};

// Calls body(assignment) for the block's share. Tasks come longest first, so rounds alternate in direction.
template <class Body>
__device__ inline void for_each_assignment(const AttentionArguments& a, Body body) {
  const TaskList list = *a.list;
  const int count = uniform(list.count * a.cache.kv_heads);
#pragma unroll 1
  for (int round = 0;; ++round) {
    const int index = round * gridDim.x + (round % 2 == 0 ? blockIdx.x : gridDim.x - 1 - blockIdx.x);
    if (index >= count) return;
    const Assignment assignment(a, list, index);
    if (assignment.begin < assignment.end) body(assignment);
  }
}

// The ring of tiles: a block's keys, then its values.
template <int kDim, bool kLanesRead>
struct CacheRing : Ring<kLanesRead> {
  static constexpr int kTileBytes = kDim / kChunkColumns * kStripBytes;
  uint32_t tiles;

  __device__ CacheRing(const AttentionArguments& a, uint64_t* barriers, int reading_warps,
                       int filling_warps = 1)
      : Ring<kLanesRead>{shared_address(barriers), a.slots}, tiles(shared_address(aligned_shared_memory())) {
    this->init(reading_warps, filling_warps);
    __syncthreads();
  }

  __device__ void feed(const AttentionArguments& a) {
    for_each_assignment(a, [&](const Assignment& work) {
      for (int first = work.begin; first < work.end; first += 32) {
        const auto own = reinterpret_cast<uint64_t>(cached_keys<__half>(
            a.cache, work.task.first_block + min(first + lane_index(), work.end - 1), work.kv_head));
#pragma unroll 1
        for (int block = first; block < min(first + 32, work.end); ++block) {
          const auto* keys = reinterpret_cast<const uint8_t*>(__shfl_sync(kAllLanes, own, block - first));
          if (block >= work.task.settled_blocks) await_inputs();
          this->fill(tiles, kTileBytes, keys, kTileBytes, work.task.rows == 1);
          this->fill(tiles, kTileBytes, keys + kTileBytes, kTileBytes, work.task.rows == 1);
        }
      }
    });
    finish_copies();
  }

  __device__ uint32_t acquire() const {
    this->await_full();
    return tiles + this->slot * kTileBytes;
  }
};

// The lane's share of a warp's 16 queries, which start at pair `first`. Those beyond the task repeat its
// last.
template <int kDim>
struct Queries {
  Fragment narrowed[kDim / 64];
  float scales[2];  // from a product to a score, in units of log 2
  int rows[2];      // within the task
  int heads[2];
  bool exist[2];

  __device__ Queries(const AttentionArguments& a, const Assignment& work, int first, bool counts) {
    const float* from[2];
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      const unsigned pairs = work.task.rows * a.group;
      const unsigned pair = first + lane_index() / 4 + 8 * r;
      exist[r] = pair < pairs;
      rows[r] = min(pair, pairs - 1) / a.group;
      heads[r] = work.kv_head * a.group + min(pair, pairs - 1) - rows[r] * a.group;
      from[r] = place(a, work, a.queries, r);
      scales[r] = a.scale * kLog2E;
      // Keeps all of this ahead of the wait.
      asm volatile("" : "+l"(from[r]));
    }
    await_inputs();
    float largest[2] = {};
    if (a.head_dim == kDim) {
      narrow(from, largest, {1, 1}, kDim);
      if (!__any_sync(kAllLanes, fmaxf(largest[0], largest[1]) > a.guard.threshold)) return;
    }
    float2 factors{1, 1};
#pragma unroll 1
    for (int pass = 0; pass < 2; ++pass) {
      narrow(from, largest, factors, a.head_dim);
      factors = {guard_factor(a.guard.threshold, lane_max<4>(largest[0])),
                 guard_factor(a.guard.threshold, lane_max<4>(largest[1]))};
      if (__all_sync(kAllLanes, factors.x == 1 && factors.y == 1)) return;
    }
    scales[0] /= factors.x, scales[1] /= factors.y;
    const int rescaled = (exist[0] && factors.x != 1) + (exist[1] && factors.y != 1);
    if (counts && rescaled > 0 && lane_index() % 4 == 0) atomicAdd(&a.guard.status->rescaled_rows, rescaled);
  }

  // The lane's first two columns of query `r`'s head in a value.
  __device__ float* place(const AttentionArguments& a, const Assignment& work, const Activations& value,
                          int r) const {
    return value.data + int64_t{work.task.first_row + rows[r]} * value.stride + heads[r] * a.head_dim +
           lane_index() % 4 * 2;
  }

  // Turns one block's products into scores, with minus infinity for the keys that a query does not see.
  __device__ void score(float (&scores)[32], int r, const AttentionArguments& a, const Assignment& work,
                        int block) const {
#pragma unroll
    for (int j = 0; j < 16; ++j) scores[j / 2 * 4 + 2 * r + j % 2] *= scales[r];
    if (kVaried && a.soft_cap != 0) {
      // tanh(x) = 1 - 2 / (1 + exp(2x))
      const float steepness = __fdividef(2, a.soft_cap);
#pragma unroll
      for (int j = 0; j < 16; ++j) {
        float& score = scores[j / 2 * 4 + 2 * r + j % 2];
        score = a.soft_cap * kLog2E * (1 - __fdividef(2, 1 + power_of_two(score * steepness)));
      }
    }
    const int key = block * kBlockPositions;
    if (key + kBlockPositions - 1 <= work.horizon.last_seen(work.task.first_position) &&
        key >= first_seen(a, work.last_position))
      return;
    int last = work.task.first_position + rows[r] - key - lane_index() % 4 * 2;
    int first = a.window > 0 ? last + 1 - a.window : 0;
    if constexpr (kVaried)
      last = work.horizon.last_seen(work.task.first_position + rows[r]) - key - lane_index() % 4 * 2;
    asm volatile("" : "+r"(first), "+r"(last));
#pragma unroll
    for (int j = 0; j < 16; ++j) {
      const int offset = j / 2 * 8 + j % 2;
      float& score = scores[j / 2 * 4 + 2 * r + j % 2];
      score = (offset > last) | (offset < first) ? -INFINITY : score;
    }
  }

 private:
  __device__ void narrow(const float* const (&from)[2], float (&largest)[2], float2 factors, int head_dim) {
#pragma unroll
    for (int i = 0; i < kDim / 4; ++i) {
      const int r = i % 2, column = i / 2 * 8;
      const float2 pair = head_dim == kDim || column + lane_index() % 4 * 2 < head_dim
                              ? __ldcg(reinterpret_cast<const float2*>(from[r] + column))
                              : float2{};
      const float factor = r == 0 ? factors.x : factors.y;
      largest[r] = fmaxf(largest[r], fmaxf(fabsf(pair.x), fabsf(pair.y)));
      narrowed[i / 16][i % 16] = narrow_pair(pair.x * factor, pair.y * factor);
    }
  }
};

}  // namespace
}  // namespace isotone::cuda
