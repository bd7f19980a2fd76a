// Attention over codes for decoding, which is bound by instructions, so codes go straight into tensor-core
// operands. Eight warps take a round of a segment's blocks: each scores and weighs one block, and then sums
// its share of the columns over all of them. The bits are those of the kernels that take the blocks in turn.
#pragma once

#include "backend/cuda/kernels/attention_coded.cuh"
#include "backend/cuda/kernels/codes.cuh"

namespace isotone::cuda {
namespace {

// `keys` is a block's codes in shared memory.
template <int kBits, int kDim>
__device__ inline void score_codes(float (&scores)[32], const Queries<kDim>& queries, const uint8_t* keys) {
  constexpr int kFields = 16 / kBits;
#pragma unroll
  for (int piece = 0; piece < kBlockPieces; ++piece) {
    const uint8_t* codes = keys + piece * piece_bytes(kDim, kBits);
    const __half* own = multipliers_of(codes, kDim, kBits) + lane_index() / 4;
    const __half2 multipliers[2] = {__half2half2(own[0]), __half2half2(own[8])};
#pragma unroll
    for (int line = 0; line < kDim / 8 / kFields; line += 2) {
      uint32_t words[4];
      load_operands<false>(words, shared_address(codes) + line_offset(line, lane_index()));
#pragma unroll
      for (int i = 0; i < 4 * kFields; i += 2) {
        const int word = i / kFields, field = i % kFields, unit = (line + word / 2) * kFields + field;
        const uint32_t right[2] = {decode_pair(words[word], field, kBits, multipliers[word % 2]),
                                   decode_pair(words[word], field + 1, kBits, multipliers[word % 2])};
        multiply_16x8(scores + 4 * (2 * piece + word % 2), queries.narrowed[unit / 8] + unit % 8 * 2, right);
      }
    }
  }
}

// Adds to the sums of kDim / 64 units of columns, from `first_unit`.
template <int kBits, int kDim>
__device__ inline void sum_codes(float* sums, const Fragment& weights, const uint8_t* values,
                                 unsigned first_unit) {
  constexpr int kFields = 16 / kBits, kPieceBytes = piece_bytes(kDim, kBits);
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const uint8_t* codes = values + 2 * half * kPieceBytes;
    __half2 multipliers[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      multipliers[i] = reinterpret_cast<const __half2*>(
          multipliers_of(codes + i / 2 * kPieceBytes, kDim, kBits))[i % 2 * 4 + lane_index() % 4];
    }
    uint32_t words[4];
#pragma unroll
    for (int j = 0; j < kDim / 64; ++j) {
      if (j % kFields == 0) {
        load_operands<true>(words,
                            shared_address(codes) + lane_index() / kPiecePositions * kPieceBytes +
                                line_offset((first_unit + j) / kFields, lane_index() % kPiecePositions));
      }
      uint32_t right[4];
#pragma unroll
      for (int i = 0; i < 4; ++i)
        right[i] = decode_pair(words[i], (first_unit + j) % kFields, kBits, multipliers[i]);
      multiply_16x8(sums + 4 * j, weights + 8 * half, right);
      multiply_16x8(sums + 4 * j, weights + 8 * half + 4, right + 2);
    }
  }
}

// What the warp that weighs a block tells the others, for each of a lane's two rows.
struct RoundExchange {
  uint4 weights[kRoundWarps][2][2][32];
  float2 terms[kRoundWarps][2][32];  // the decay of what came before, and the total of the lane's weights
  float maxima[kRoundWarps][2][8];
  uint64_t barriers[kRoundWarps][2];  // for its keys and its values
};
static_assert(sizeof(RoundExchange) <= kRoundExchangeBytes);

// Consecutive blocks of one segment, all hot or all cold.
template <int kDim>
class Rounds {
 public:
  static constexpr int kColumns = kDim / kRoundWarps;

  __device__ Rounds(const CodedAttentionArguments& c, RoundExchange& exchange)
      : c_(c), exchange_(exchange), warp_(warp_index()) {
    if (threadIdx.x < 2 * kRoundWarps) init_barrier(barrier(0, 0) + 8 * threadIdx.x, kCopyArrivals);
    __syncthreads();
  }

  __device__ int end() const { return first_ + count_; }

  // Starts to fetch the round that begins with block `first`.
  __device__ void open(const Assignment& work, int first) {
    const int first_hot = first_hot_block(c_.coded, work.task);
    first_ = first;
    hot_ = first >= first_hot;
    bytes_ = hot_ ? kBlockPositions * kDim * 2 : kBlockPieces * piece_bytes(kDim, c_.coded.bits);
    const int limit =
        min(min(work.end, hot_ ? work.end : first_hot), (first / kSegmentBlocks + 1) * kSegmentBlocks);
    const int slots = hot_ ? c_.attention.slots : c_.code_slots;
    count_ = uniform(min(limit - first, slots));
    values_wait_ = 2 * count_ > slots;
    if (warp_ >= count_) return;
    const int block = work.task.first_block + first + warp_;
    source_ = hot_ ? reinterpret_cast<const uint8_t*>(cached_keys<__half>(c_.coded.hot, block, work.kv_head))
                   : coded_piece(c_.attention.cache, c_.coded.bits, block, work.kv_head, 0, 0);
    if (first + warp_ >= work.task.settled_blocks) await_inputs();
    request(0);
    if (!values_wait_) return request(1);
#pragma unroll 1
    for (int i = 128 * lane_index(); i < bytes_; i += 128 * 32) prefetch_line(source_ + bytes_ + i);
  }

  // The whole block calls this.
  __device__ void attend(SegmentSoftmax<kColumns>& softmax, const Queries<kDim>& queries,
                         const Assignment& work) {
    const int rows = work.task.rows * c_.attention.group > 8 ? 2 : 1;
    float scores[32] = {};
    if (warp_ < count_) score(scores, queries, work, rows);
    __syncthreads();
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      if (r >= rows) break;
      float before = softmax.maximum[r];
#pragma unroll
      for (int i = 0; i < kRoundWarps; ++i) {
        if (i == warp_) before = softmax.maximum[r];
        if (i < count_)
          softmax.maximum[r] = fmaxf(softmax.maximum[r], exchange_.maxima[i][r][lane_index() / 4]);
      }
      if (warp_ < count_) weigh(scores, r, before);
    }
    __syncthreads();
#pragma unroll 1
    for (int i = 0; i < count_; ++i) sum(softmax, i, rows);
    parities_ ^= (1 << count_) - 1;
    __syncthreads();
  }

 private:
  __device__ uint32_t barrier(int index, int side) const {
    return shared_address(&exchange_.barriers[index][side]);
  }
  // Where there is no room for both, a block's values take the place of its keys.
  __device__ const uint8_t* slot(int index, int side) const {
    return aligned_shared_memory() + (side == 1 && !values_wait_ ? count_ + index : index) * bytes_;
  }
  __device__ const uint8_t* acquire(int index, int side) const {
    await_barrier(barrier(index, side), parities_ >> index & 1);
    return slot(index, side);
  }
  __device__ void request(int side) const {
    start_copy(shared_address(slot(warp_, side)), source_ + side * bytes_, bytes_, barrier(warp_, side),
               true);
    __syncwarp();
  }

  __device__ void score(float (&scores)[32], const Queries<kDim>& queries, const Assignment& work,
                        int rows) const {
    const uint8_t* keys = acquire(warp_, 0);
    if (hot_) {
#pragma unroll
      for (int strip = 0; strip < kDim / 64; ++strip)
        multiply_by_warp<64, false>(scores, queries.narrowed[strip],
                                    shared_address(keys) + strip * kStripBytes);
    } else if (c_.coded.bits == 8) {
      score_codes<8>(scores, queries, keys);
    } else {
      score_codes<4>(scores, queries, keys);
    }
    __syncwarp();
    if (values_wait_) request(1);
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      if (r >= rows) break;
      queries.score(scores, r, c_.attention, work, first_ + warp_);
      float highest = -INFINITY;
#pragma unroll
      for (int j = 0; j < 8; ++j)
        highest = fmaxf(highest, fmaxf(scores[4 * j + 2 * r], scores[4 * j + 2 * r + 1]));
      highest = lane_max<4>(highest);
      if (lane_index() % 4 == 0) exchange_.maxima[warp_][r][lane_index() / 4] = highest;
    }
  }

  __device__ void weigh(const float (&scores)[32], int r, float maximum_before) const {
    // Sums of one become the decay, and a total of zero becomes the block's own.
    SegmentSoftmax<8> alone{.sums = {1, 1, 1, 1}, .maximum = {maximum_before, maximum_before}};
    Fragment weights;
    alone.advance(scores, weights, r);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const uint32_t* own = weights + 8 * half + r;
      exchange_.weights[warp_][r][half][lane_index()] = {own[0], own[2], own[4], own[6]};
    }
    exchange_.terms[warp_][r][lane_index()] = {alone.sums[2 * r], alone.total[r]};
  }

  __device__ void sum(SegmentSoftmax<kColumns>& softmax, int index, int rows) const {
    Fragment weights = {};
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      if (r >= rows) break;
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const uint4 four = exchange_.weights[index][r][half][lane_index()];
        uint32_t* own = weights + 8 * half + r;
        own[0] = four.x, own[2] = four.y, own[4] = four.z, own[6] = four.w;
      }
      const float2 terms = exchange_.terms[index][r][lane_index()];
      softmax.total[r] = fmaf(softmax.total[r], terms.x, terms.y);
#pragma unroll
      for (int j = 0; j < kColumns / 4; ++j) softmax.sums[j / 2 * 4 + 2 * r + j % 2] *= terms.x;
    }
    const uint8_t* values = acquire(index, 1);
    const int unit = warp_ * (kColumns / 8);
    if (hot_) {
      multiply_by_warp<kColumns, true>(softmax.sums, weights, shared_address(values) + unit / 8 * kStripBytes,
                                       unit % 8);
    } else if (c_.coded.bits == 8) {
      sum_codes<8, kDim>(softmax.sums, weights, values, unit);
    } else {
      sum_codes<4, kDim>(softmax.sums, weights, values, unit);
    }
  }

  const CodedAttentionArguments& c_;
  RoundExchange& exchange_;
  int warp_;
  uint32_t parities_ = 0;
  int first_ = 0, count_ = 0;
  bool hot_ = false, values_wait_ = false;
  int bytes_ = 0;  // of a block's keys, and of its values
  const uint8_t* source_ = nullptr;
};

template <int kDim>
__global__ __launch_bounds__(32 * kRoundWarps, kDim <= 128 ? 2 : 1) void coded_rounds(
    const __grid_constant__ CodedAttentionArguments c, const int32_t* halted) {
  if (!begin_kernel(halted)) return;
  constexpr int kColumns = Rounds<kDim>::kColumns;
  __shared__ RoundExchange exchange;
  const AttentionArguments& a = c.attention;
  if (c.tuning) prefetch_partner(c);  // TUNING
  Rounds<kDim> rounds(c, exchange);
  const int column = warp_index() * kColumns;
  for_each_assignment(a, [&](const Assignment& work) {
    rounds.open(work, work.begin);
    const Queries<kDim> queries(a, work, 0,
                                /*counts=*/column == 0 && work.end * kBlockPositions > work.last_position);
    FoldedSegments<kColumns> result{
        .folds = {first_fold(a, queries.heads[0]), first_fold(a, queries.heads[1])}};
    SegmentSoftmax<kColumns> softmax;
#pragma unroll 1
    for (;; rounds.open(work, rounds.end())) {
      rounds.attend(softmax, queries, work);
      if (rounds.end() == work.end) break;
      if (rounds.end() % kSegmentBlocks != 0) continue;
      result.add(softmax);
      softmax = {};
    }
    if (work.task.segment >= 0) return store_partial(a, work, queries, softmax, column);
    result.add(softmax);
    store_result(a, work, queries, result, column);
  });
}

}  // namespace
}  // namespace isotone::cuda
