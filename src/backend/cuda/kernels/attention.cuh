// Paged flash attention. A block takes one task for one KV head; each warp holds 16 of the task's
// (row, query head) pairs. Prefill runs a task's segments in turn. Decode gives each segment a block of
// its own, and the block that comes last folds them, with the same arithmetic.
#pragma once

#include "backend/cuda/kernels/heads.cuh"
#include "backend/cuda/kernels/softmax.cuh"

namespace isotone::cuda {
namespace {

constexpr int kSegmentBlocks = kSegmentPositions / kBlockPositions;

// Streams the keys and values of a range of blocks through shared memory. Warp 0 does the copying.
template <int kDim>
class CacheStream {
 public:
  static constexpr int kTileBytes = kBlockPositions * kDim * 2;

  __device__ CacheStream(const AttentionArguments& a, uint32_t barriers, int warp)
      : a_(a), reading_{barriers, a.slots}, filling_{barriers, a.slots}, feeds_(warp == 0) {
    reading_.init(blockDim.x / 32);
    __syncthreads();
  }

  // Tiles are numbered by the step's list of blocks: twice the index for keys, and one more for values.
  __device__ void open(int kv_head, int begin, int end, int settled_end, bool read_once) {
    kv_head_ = kv_head, read_ = requested_ = 2 * begin, end_ = 2 * end, read_once_ = read_once;
    look_up();
    request_until(min(read_ + a_.slots, 2 * settled_end));
    await_inputs();
    request_until(read_ + a_.slots);
  }

  __device__ uint32_t acquire() const {
    reading_.await_full();
    return shared_address(aligned_shared_memory()) + reading_.slot * kTileBytes;
  }

  // With slots to spare, refills lag behind, so that warp 0 does not wait for the slowest warp.
  __device__ void release() {
    arrive(reading_.empty());
    reading_.advance();
    request_until(++read_ + a_.slots - (a_.slots >= 8 ? 3 : 0));
  }

 private:
  __device__ void look_up() {
    if (feeds_ && requested_ < end_) keys_ = cached_keys<__half>(a_.cache, requested_ / 2, kv_head_);
  }

  __device__ void request_until(int tile) {
    while (feeds_ && requested_ < min(tile, end_)) {
      filling_.fill(shared_address(aligned_shared_memory()), kTileBytes, keys_ + requested_ % 2 * kTileBytes / 2, kTileBytes, read_once_);
      if (++requested_ % 2 == 0) look_up();
    }
    __syncwarp();
  }

  const AttentionArguments& a_;
  Ring reading_, filling_;
  bool feeds_, read_once_ = false;
  const __half* keys_ = nullptr;
  int kv_head_ = 0, read_ = 0, requested_ = 0, end_ = 0;
};

__device__ inline int first_seen(const AttentionArguments& a, int position) { return a.window > 0 ? max(0, position + 1 - a.window) : 0; }

// One (row, query head) pair of a task.
struct Query {
  int row;  // within the task
  int head;

  __device__ Query(const AttentionArguments& a, int kv_head, int index) : row(index / a.group), head(kv_head * a.group + index % a.group) {}
  __device__ float* in(const Activations& value, const AttentionArguments& a, const AttentionTask& task) const {
    return value.data + int64_t{task.first_row + row} * value.stride + head * a.head_dim;
  }
  __device__ float* partial(const AttentionArguments& a, const AttentionTask& task, int segment) const {
    const int64_t index = int64_t{task.first_partial + segment * task.rows + row} * a.group * a.cache.kv_heads + head;
    return a.partials + index * (a.cache.padded_dim + kPartialExtra);
  }
};

template <int kDim>
__device__ inline void attend_block(SegmentSoftmax<kDim>& softmax, CacheStream<kDim>& stream, const Fragment (&queries)[kDim / 64], const float (&scales)[2],
                                    const AttentionArguments& a, const int (&positions)[2], int first_key, bool masks) {
  constexpr int kStripBytes = kBlockPositions * kChunkColumns * 2;
  float scores[32] = {};
  const uint32_t keys = stream.acquire();
  pin(scores);
  begin_products();
#pragma unroll
  for (int strip = 0; strip < kDim / 64; ++strip) multiply_tile<64>(scores, queries[strip], keys + strip * kStripBytes);
  end_products<0>();
  pin(scores);
  stream.release();
#pragma unroll
  for (int i = 0; i < 32; ++i) scores[i] *= scales[i / 2 % 2];
  if (masks) {
    const unsigned window = a.window > 0 ? a.window : 0x7fffffff;
#pragma unroll
    for (int i = 0; i < 32; ++i) {
      const unsigned distance = positions[i / 2 % 2] - (first_key + i / 4 * 8 + lane_index() % 4 * 2 + i % 2);
      if (distance >= window) scores[i] = -INFINITY;
    }
  }
  Fragment weights;
  softmax.advance(scores, weights);
  const uint32_t values = stream.acquire();
  pin(softmax.sums);
  pin(weights);
  begin_products();
#pragma unroll
  for (int strip = 0; strip < kDim / 64; ++strip) multiply_tile<64, true>(softmax.sums + 32 * strip, weights, values + strip * kStripBytes);
  end_products<0>();
  pin(softmax.sums);
  stream.release();
}

// Folds a segment into row `r`'s running sums, which wait in the output between segments.
template <int kDim>
__device__ inline void fold_into(float* output, int head_dim, const SegmentFold& fold, const float (&sums)[kDim / 2], int r, bool first, bool last) {
  const float normaliser = last ? fold.normaliser() : 1;
  const int column = lane_index() % 4 * 2;
  auto* pairs = reinterpret_cast<float2*>(output + column);
#pragma unroll
  for (int batch = 0; batch < kDim / 8; batch += 8) {
    float2 so_far[8];
#pragma unroll
    for (int j = batch; j < batch + 8; ++j) so_far[j % 8] = !first && 8 * j + column < head_dim ? __ldcg(pairs + 4 * j) : float2{};
#pragma unroll
    for (int j = batch; j < batch + 8; ++j) {
      if (8 * j + column >= head_dim) continue;
      pairs[4 * j] = {fold.mix(so_far[j % 8].x, sums[4 * j + 2 * r]) * normaliser, fold.mix(so_far[j % 8].y, sums[4 * j + 2 * r + 1]) * normaliser};
    }
  }
}

// Call when this block's partial results are written. The block that comes last folds them all.
__device__ inline void fold_partials(const AttentionArguments& a, const AttentionTask& task, int kv_head, int begin, int end) {
  constexpr int kBatch = 16;
  __threadfence();
  __syncthreads();
  const unsigned others = end - begin - 1;
  if (!__syncthreads_or(threadIdx.x == 0 && atomicInc(a.arrivals + task.first_row * a.cache.kv_heads + kv_head, others) == others)) return;
  __threadfence();
  const int quads = (a.head_dim + 3) / 4;
  for (int i = threadIdx.x; i < task.rows * a.group * quads; i += blockDim.x) {
    const Query query(a, kv_head, i / quads);
    const int column = i % quads * 4;
    SegmentFold fold;
    float4 sums{};
    for (int first = begin; first < end; first += kBatch) {
      float4 parts[kBatch];
      float2 weights[kBatch];
#pragma unroll
      for (int j = 0; j < kBatch; ++j) {
        const float* partial = query.partial(a, task, min(first + j, end - 1));
        parts[j] = __ldcg(reinterpret_cast<const float4*>(partial + column));
        weights[j] = __ldcg(reinterpret_cast<const float2*>(partial + a.cache.padded_dim));
      }
#pragma unroll
      for (int j = 0; j < kBatch; ++j) {
        if (first + j >= end) break;
        fold.add(weights[j].x, weights[j].y);
        sums = {fold.mix(sums.x, parts[j].x), fold.mix(sums.y, parts[j].y), fold.mix(sums.z, parts[j].z), fold.mix(sums.w, parts[j].w)};
      }
    }
    auto* output = reinterpret_cast<float2*>(query.in(a.output, a, task) + column);
    output[0] = {sums.x * fold.normaliser(), sums.y * fold.normaliser()};
    if (column + 2 < a.head_dim) output[1] = {sums.z * fold.normaliser(), sums.w * fold.normaliser()};
  }
}

template <int kDim>
__device__ inline void attend(const AttentionArguments& a, const AttentionTask& task, int kv_head, CacheStream<kDim>& stream) {
  const int last_position = task.first_position + task.rows - 1;
  int begin = first_seen(a, task.first_position) / kBlockPositions;
  int end = last_position / kBlockPositions + 1;
  const int first_segment = begin / kSegmentBlocks;
  const int end_segment = (end - 1) / kSegmentBlocks + 1;
  if (task.segment >= 0) {
    if (task.segment < first_segment) return;
    begin = max(begin, task.segment * kSegmentBlocks);
    end = min(end, (task.segment + 1) * kSegmentBlocks);
  }
  const bool is_partial = task.segment >= 0 && end_segment - first_segment > 1;
  const auto own_query = [&](int r) { return Query(a, kv_head, threadIdx.x / 32 * 16 + lane_index() / 4 + 8 * r); };
  const int positions[2] = {task.first_position + own_query(0).row, task.first_position + own_query(1).row};
  stream.open(kv_head, task.first_block + begin, task.first_block + end, task.first_block + task.settled_blocks, task.segment >= 0);

  Fragment queries[kDim / 64];
  float scales[2];
#pragma unroll
  for (int r = 0; r < 2; ++r) {
    const float* head = positions[r] <= last_position ? own_query(r).in(a.queries, a, task) : nullptr;
    scales[r] = narrow_query<kDim>(queries, r, head, a.head_dim, a.guard);
  }
#pragma unroll
  for (int r = 0; r < 2; ++r) {
    if (scales[r] != 1 && lane_index() % 4 == 0 && task.segment <= first_segment) atomicAdd(&a.guard.status->rescaled_rows, 1);
    scales[r] *= a.scale * 1.44269504F;
  }

  SegmentFold folds[2];
  for (int block = begin; block < end;) {
    const bool first = block == begin;
    SegmentSoftmax<kDim> softmax;
#pragma unroll 1
    do {
      const int key = block * kBlockPositions;
      const bool masks = key + kBlockPositions - 1 > task.first_position || key < first_seen(a, last_position);
      attend_block(softmax, stream, queries, scales, a, positions, key, masks);
    } while (++block < end && block % kSegmentBlocks != 0);
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      const float total = lane_sum<4>(softmax.total[r]);
      if (positions[r] > last_position) continue;
      if (is_partial) {
        auto* partial = reinterpret_cast<float2*>(own_query(r).partial(a, task, task.segment));
#pragma unroll
        for (int j = 0; j < kDim / 8; ++j) partial[4 * j + lane_index() % 4] = {softmax.sums[4 * j + 2 * r], softmax.sums[4 * j + 2 * r + 1]};
        if (lane_index() % 4 == 0) partial[kDim / 2] = {softmax.maximum[r], total};
      } else {
        folds[r].add(softmax.maximum[r], total);
        fold_into<kDim>(own_query(r).in(a.output, a, task), a.head_dim, folds[r], softmax.sums, r, first, block == end);
      }
    }
  }
  if (is_partial) fold_partials(a, task, kv_head, first_segment, end_segment);
}

template <int kDim>
__global__ __launch_bounds__(attention_threads(kDim), 1) void attention(const __grid_constant__ AttentionArguments a, const int32_t* halted) {
  if (!begin_kernel(halted)) return;
  __shared__ uint64_t barriers[2 * kMaxSlots];
  const TaskList list = *a.list;
  const int count = list.count * a.cache.kv_heads;
  if (blockIdx.x >= count) return;
  CacheStream<kDim> stream(a, shared_address(barriers), warp_index());
  for (int index = blockIdx.x; index < count; index += gridDim.x) {
    const AttentionTask task = list.tasks[index / a.cache.kv_heads];
    attend(a, task, index % a.cache.kv_heads, stream);
  }
}

}  // namespace
}  // namespace isotone::cuda
