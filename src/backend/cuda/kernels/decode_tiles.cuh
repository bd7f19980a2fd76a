// Turns codes into the f16 tiles that flash attention reads, in shared memory. Each of four warps streams its
// own piece of every block, and fills those rows of the ring's tiles.
#pragma once

#include "backend/cuda/kernels/attention_task.cuh"
#include "backend/cuda/kernels/codes.cuh"

namespace isotone::cuda {
namespace {

// Eight elements of one key or value.
struct Unit {
  __half2 pairs[4];

  __device__ static Unit centred(const uint4& words, int field, int bits) {
    return {{centred_pair(words.x, field, bits), centred_pair(words.y, field, bits),
             centred_pair(words.z, field, bits), centred_pair(words.w, field, bits)}};
  }

  // The Hadamard transform, without its factor, of the units in consecutive lanes. For 4 bits it is exact.
  __device__ void mix(int run) {
    const __half2 plus_minus = __floats2half2_rn(1, -1);
#pragma unroll
    for (__half2& pair : pairs) pair = __hfma2(pair, plus_minus, __lowhigh2highlow(pair));
    const auto butterfly = [&](int i, int j) {
      const __half2 sum = __hadd2_rn(pairs[i], pairs[j]);
      pairs[j] = __hsub2_rn(pairs[i], pairs[j]), pairs[i] = sum;
    };
    butterfly(0, 1), butterfly(2, 3), butterfly(0, 2), butterfly(1, 3);
#pragma unroll 1
    for (int step = 1; 8 * step < run; step *= 2) {
      const __half2 sign = __float2half2_rn(lane_index() & step ? -1 : 1);
#pragma unroll
      for (__half2& pair : pairs) pair = __hfma2(pair, sign, __shfl_xor_sync(kAllLanes, pair, step));
    }
  }
};

template <int kDim, bool kLanesRead>
class TileDecoder {
 public:
  // `barriers` are this warp's own.
  __device__ TileDecoder(const CodedAttentionArguments& a, CacheRing<kDim, kLanesRead>& ring,
                         uint64_t* barriers, int piece)
      : a_(a), ring_(ring), barriers_(shared_address(barriers)), piece_(piece) {
    if (lane_index() < a.code_slots) init_barrier(barriers_ + lane_index() * 8, 2 * kCopyArrivals);
    __syncwarp();
  }

  __device__ void feed() {
    for_each_assignment(a_.attention, [&](const Assignment& work) {
      const int cold_end = max(work.begin, min(first_hot_block(a_.coded, work.task), work.end));
      feed_cold(work, cold_end);
#pragma unroll 1
      for (int block = cold_end; block < work.end; ++block) feed_hot(work, block);
    });
    finish_copies();
  }

 private:
  static constexpr int kTileBytes = CacheRing<kDim, kLanesRead>::kTileBytes;
  static constexpr int kRowUnits = kDim / 8;

  __device__ int own_bytes() const { return piece_bytes(kDim, a_.coded.bits); }
  __device__ uint8_t* codes_in(int slot, int side) const {
    return aligned_shared_memory() + a_.attention.slots * kTileBytes +
           ((piece_ * a_.code_slots + slot) * 2 + side) * own_bytes();
  }

  __device__ void feed_cold(const Assignment& work, int end) {
    uint64_t pieces = 0;  // lane i has that of the i-th of 32 blocks
    const auto request = [&](int block, int slot) {
      if (block >= end) return;
      const int index = (block - work.begin) % 32;
      if (index == 0) {
        pieces = reinterpret_cast<uint64_t>(
            coded_piece(a_.attention.cache, a_.coded.bits,
                        work.task.first_block + min(block + lane_index(), end - 1), work.kv_head, 0, piece_));
      }
      const auto* from = reinterpret_cast<const uint8_t*>(__shfl_sync(kAllLanes, pieces, index));
      if (block >= work.task.settled_blocks) await_inputs();
      for (int side = 0; side < 2; ++side) {
        start_copy(shared_address(codes_in(slot, side)), from + side * kBlockPieces * own_bytes(),
                   own_bytes(), barriers_ + slot * 8, work.task.rows == 1);
      }
      __syncwarp();
    };
#pragma unroll 1
    for (int slot = 0; slot < a_.code_slots; ++slot) request(work.begin + slot, slot);
#pragma unroll 1
    for (int block = work.begin, slot = 0; block < end; ++block) {
      await_barrier(barriers_ + slot * 8, parities_ >> slot & 1);
      parities_ ^= 1 << slot;
#pragma unroll 1
      for (int side = 0; side < 2; ++side) {
        ring_.await_empty();
        if (a_.coded.basis != nullptr) {
          decode_with_basis(codes_in(slot, side), side, work, block);
        } else if (a_.coded.bits == 8) {
          decode<8>(codes_in(slot, side));
        } else {
          decode<4>(codes_in(slot, side));
        }
        publish();
      }
      request(block + a_.code_slots, slot);
      if (++slot == a_.code_slots) slot = 0;
    }
  }

  __device__ void feed_hot(const Assignment& work, int block) {
    constexpr int kShare = kTileBytes / kBlockPieces;
    const auto* keys = reinterpret_cast<const uint8_t*>(
        cached_keys<__half>(a_.coded.hot, work.task.first_block + block, work.kv_head));
    if (block >= work.task.settled_blocks) await_inputs();
    for (int side = 0; side < 2; ++side) {
      ring_.fill(ring_.tiles + piece_ * kShare, kTileBytes, keys + side * kTileBytes + piece_ * kShare,
                 kShare, work.task.rows == 1);
    }
  }

  // Arrives as a copy would.
  __device__ void publish() {
    if constexpr (!kLanesRead) asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    __syncwarp();
    Ring<!kHopper>::arrive(ring_.full());
    ring_.advance();
  }

  __device__ void store(unsigned position, unsigned unit, const uint4& elements) const {
    auto* tile = reinterpret_cast<uint4*>(aligned_shared_memory() + ring_.slot * kTileBytes);
    tile[(unit / 8 * kBlockPositions + piece_ * kPiecePositions + position) * 8 + (unit ^ position) % 8] =
        elements;
  }

  __device__ static uint4 words_of(const uint8_t* piece, int line, int position) {
    return *reinterpret_cast<const uint4*>(piece + line_offset(line, position));
  }

  template <int kBits>
  __device__ void decode(const uint8_t* piece) const {
    constexpr int kFields = 16 / kBits, kLines = kRowUnits / kFields / 2;  // for each lane
    constexpr int kTogether = kLines < 4 ? kLines : 4;
    const int position = lane_index() % kPiecePositions;
    const __half2 multiplier = __half2half2(multipliers_of(piece, kDim, kBits)[position]);
#pragma unroll 1
    for (int done = 0; done < kLines; done += kTogether) {
      const int first = 2 * done + lane_index() / kPiecePositions;
      uint4 words[kTogether];
#pragma unroll
      for (int i = 0; i < kTogether; ++i) words[i] = words_of(piece, first + 2 * i, position);
#pragma unroll
      for (int i = 0; i < kTogether * kFields; ++i) {
        const auto pair = [&](uint32_t word) { return decode_pair(word, i % kFields, kBits, multiplier); };
        const uint4& own = words[i / kFields];
        store(position, (first + i / kFields * 2) * kFields + i % kFields,
              {pair(own.x), pair(own.y), pair(own.z), pair(own.w)});
      }
    }
  }

  // A key's residual is spread back and added to its turned basis, so the queries are not spread.
  __device__ void decode_with_basis(const uint8_t* piece, int side, const Assignment& work, int block) const {
    const CodedView& coded = a_.coded;
    const __half* multipliers = multipliers_of(piece, kDim, coded.bits);
    const int first_position = block * kBlockPositions + piece_ * kPiecePositions;
    std::byte* own_row =
        coded.basis
            ->rows[work.task.first_block * kBlockPositions + first_position + lane_index() % kPiecePositions];
    // Positions beyond the sequence have no row, and are masked.
    const auto own = reinterpret_cast<uint64_t>(
        own_row == nullptr ? nullptr : basis_head(own_row, coded, kDim, work.kv_head));
    for (int line = lane_index() / kPiecePositions; side == 0 && own != 0 && line < kDim / 32; line += 2)
      prefetch_line(reinterpret_cast<const uint8_t*>(own) + 128 * line);
#pragma unroll 1
    for (int index = lane_index(); index < kPiecePositions * kRowUnits; index += 32) {
      const int key = index / kRowUnits, column = index % kRowUnits * 8;
      const auto* basis = reinterpret_cast<const __half*>(__shfl_sync(kAllLanes, own, key));
      const Unit known = bits_as<Unit>(
          basis != nullptr ? *reinterpret_cast<const uint4*>(basis + side * kDim + column) : uint4{});
      const int bit = column / 8 * coded.bits;
      Unit unit = Unit::centred(words_of(piece, bit / 16, key), coded.bits == 8 ? bit / 8 % 2 : bit / 4 % 4,
                                coded.bits);
      if (side == 0) unit.mix(coded.run);
      const float multiplier = __half2float(multipliers[key]) * (side == 0 ? coded.run_factor : 1);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        float2 x = __half22float2(known.pairs[i]);
        if (side == 0 && basis != nullptr) {
          x = {turned(basis, column + 2 * i, x.x, coded, first_position + key),
               turned(basis, column + 2 * i + 1, x.y, coded, first_position + key)};
        }
        const float2 rest = __half22float2(unit.pairs[i]);
        unit.pairs[i] = __floats2half2_rn(fmaf(rest.x, multiplier, x.x), fmaf(rest.y, multiplier, x.y));
        // What is stored is never infinite, and rounding must not make it so.
        const __half2 limit = __float2half2_rn(65504);
        unit.pairs[i] = __hmax2_nan(__hmin2_nan(unit.pairs[i], limit), __hneg2(limit));
      }
      store(key, column / 8, bits_as<uint4>(unit));
    }
  }

  const CodedAttentionArguments& a_;
  CacheRing<kDim, kLanesRead>& ring_;
  uint32_t barriers_;
  int piece_;
  uint32_t parities_ = 0;
};

}  // namespace
}  // namespace isotone::cuda
