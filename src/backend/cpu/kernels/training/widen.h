// Weights as f32, straight from a file's rows. A product with a transposed weight sums down the rows, so
// here a vector's lanes are neighbours in one row. tensor/decode.cpp gives the meaning of each format.
#pragma once

#include "backend/cpu/kernels/math.h"
#include "backend/cpu/training_kernels.h"

namespace isotone::cpu {
namespace {

using FileBlock = const uint8_t*;

constexpr int kChunkVectors = kChunk / kLanes;

ISOTONE_INLINE Floats half_at(FileBlock at) {
  const Words both = splat(load<uint16_t>(at) * 0x10001U);
  return load_halves(&both);
}

ISOTONE_INLINE Floats whole(int number) { return splat(static_cast<float>(number)); }
ISOTONE_INLINE Floats signed_bytes(Words bytes) { return to_floats(as<Words>(as<Ints>(bytes << 24) >> 24)); }

// Field `i` of runs of `run` bytes, where a run holds its first `run` fields in the lowest `bits` bits of
// each byte, the next in the bits above, and so on. The second form gives kLanes fields from `i` on.
ISOTONE_INLINE int run_field(FileBlock bytes, unsigned i, unsigned bits, unsigned run) {
  const unsigned per_run = run * 8 / bits;
  return bytes[i / per_run * run + i % run] >> (i % per_run / run * bits) & ((1 << bits) - 1);
}

ISOTONE_INLINE Words run_fields(FileBlock bytes, unsigned i, unsigned bits, unsigned run) {
  const unsigned per_run = run * 8 / bits;
  return load_bytes(bytes + i / per_run * run + i % run) >> (i % per_run / run * bits) & ((1U << bits) - 1);
}

ISOTONE_INLINE Words five_bit_codes(FileBlock high, unsigned i) {
  const Words fifth = splat(load<uint32_t>(high)) >> (as<Words>(lane_numbers()) + i) & 1;
  return run_fields(high + 4, i, 4, 16) | fifth << 4;
}

ISOTONE_INLINE Floats with_scale_and_minimum(FileBlock block, unsigned group, Words codes) {
  const FileBlock packed = block + 4;
  const int scale = group < 4 ? packed[group] & 63 : (packed[group + 4] & 15) | packed[group - 4] >> 6 << 4;
  const int minimum = group < 4 ? packed[group + 4] & 63 : packed[group + 4] >> 4 | packed[group] >> 6 << 4;
  return half_at(block) * whole(scale) * to_floats(codes) - half_at(block + 2) * whole(minimum);
}

// kLanes values of a block, from value `at` of its chunk `chunk` on. A float type's block is one chunk.
template <DType kType>
ISOTONE_INLINE Floats widen_vector(FileBlock block, unsigned chunk, unsigned at) {
  const unsigned i = chunk * kChunk + at;
  const unsigned group = chunk * 2 + at / 16;
  switch (kType) {
    case DType::f32:
      return load<Floats>(block + 4 * at);
    case DType::f16:
      return load_halves(block + 2 * at);
    case DType::bf16:
      return as<Floats>(load_shorts(block + 2 * at) << 16);
    case DType::q8_0:
      return half_at(block) * signed_bytes(load_bytes(block + 2 + at));
    case DType::q4_0:
      return half_at(block) * to_floats(run_fields(block + 2, at, 4, 16) - 8);
    case DType::q4_1:
      return half_at(block) * to_floats(run_fields(block + 4, at, 4, 16)) + half_at(block + 2);
    case DType::q5_0:
      return half_at(block) * to_floats(five_bit_codes(block + 2, at) - 16);
    case DType::q5_1:
      return half_at(block) * to_floats(five_bit_codes(block + 4, at)) + half_at(block + 2);
    case DType::q2_k:
      return half_at(block + 80) * whole(block[group] & 15) * to_floats(run_fields(block + 16, i, 2, 32)) -
             half_at(block + 82) * whole(block[group] >> 4);
    case DType::q3_k: {
      const int scale = run_field(block + 96, group, 4, 8) | run_field(block + 104, group, 2, 4) << 4;
      const Words codes = run_fields(block + 32, i, 2, 32) | run_fields(block, i, 1, 32) << 2;
      return half_at(block + 108) * whole(scale - 32) * to_floats(codes - 4);
    }
    case DType::q4_k:
      return with_scale_and_minimum(block, chunk, run_fields(block + 16, i, 4, 32));
    case DType::q5_k:
      return with_scale_and_minimum(block, chunk,
                                    run_fields(block + 48, i, 4, 32) | run_fields(block + 16, i, 1, 32) << 4);
    case DType::q6_k: {
      const Words codes = run_fields(block, i, 4, 64) | run_fields(block + 128, i, 2, 32) << 4;
      return half_at(block + 208) * whole(load<int8_t>(block + 192 + group)) * to_floats(codes - 32);
    }
    case DType::iq4_nl:
      return half_at(block) * signed_bytes(look_up(&kIq4Levels[0], run_fields(block + 2, at, 4, 16)));
    case DType::iq4_xs: {
      const int scale = run_field(block + 4, chunk, 4, 1) | run_field(block + 2, chunk, 2, 1) << 4;
      return half_at(block) * whole(scale - 32) *
             signed_bytes(look_up(&kIq4Levels[0], run_fields(block + 8, i, 4, 16)));
    }
    case DType::mxfp4: {
      const uint32_t exponent = block[0];
      return as<Floats>(splat(exponent < 2 ? 0x200000U << exponent : (exponent - 1) << 23)) *
             signed_bytes(look_up(&kMxfp4Levels[0], run_fields(block + 1, at, 4, 16)));
    }
  }
  return Floats{};
}

// The chunk of a row from `column` on, of which `count` values exist.
template <DType kType>
ISOTONE_INLINE void widen_chunk(const std::byte* row, unsigned column, int count,
                                Floats (&out)[kChunkVectors]) {
  constexpr unsigned kBlockValues = info(kType).block_values;
  constexpr unsigned kBlockBytes = info(kType).block_bytes;
  FileBlock block = reinterpret_cast<FileBlock>(row) + column / kBlockValues * kBlockBytes;
  uint8_t padded[kChunk * sizeof(float)];
  if (kBlockValues == 1 && count < kChunk) [[unlikely]] {
    std::memset(padded, 0, sizeof(padded));
    std::memcpy(padded, block, count * kBlockBytes);
    block = padded;
  }
  ISOTONE_UNROLL
  for (int v = 0; v < kChunkVectors; ++v)
    out[v] = widen_vector<kType>(block, column % kBlockValues / kChunk, v * kLanes);
}

template <DType kType>
struct TypeTag {
  static constexpr DType kValue = kType;
};

// Calls body(TypeTag<type>()).
template <size_t kIndex = 0, class Body>
ISOTONE_INLINE void with_type(DType type, const Body& body) {
  if constexpr (kIndex + 1 < kDTypes.size()) {
    if (type != static_cast<DType>(kIndex)) return with_type<kIndex + 1>(type, body);
  }
  body(TypeTag<static_cast<DType>(kIndex)>());
}

template <DType kType>
__attribute__((noinline)) void widen_rows(const RowPatch patch, float* values, int64_t stride) {
  for (int row = 0; row < patch.rows; ++row, values += stride) {
    for (int done = 0; done < patch.count; done += kChunk) {
      Floats chunk[kChunkVectors];
      widen_chunk<kType>(patch.start + row * patch.row_bytes, patch.first + done, patch.count - done, chunk);
      ISOTONE_UNROLL
      for (int v = 0; v < kChunkVectors; ++v) store(values + done + v * kLanes, chunk[v]);
    }
  }
}

inline void widen(const RowPatch& patch, float* values, int64_t stride) {
  with_type(patch.type, [&]<class Tag>(Tag) { widen_rows<Tag::kValue>(patch, values, stride); });
}

// As integers, magnitudes keep their order and NaN is the largest.
inline float largest_magnitude(const float* values, int count) {
  Ints largest{};
  for (int i = 0; i < count; i += kLanes)
    largest = max(largest, as<Ints>(load_up_to(values + i, count - i)) & 0x7FFFFFFF);
  return as<float>(max_lane(largest));
}

}  // namespace
}  // namespace isotone::cpu
