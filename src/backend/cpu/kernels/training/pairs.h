// Products of 16-bit integers. The including file has defined kPairTile, and dot_pairs(sums, a, b), which
// adds to each lane the products of the two signed halves of `a` and `b`.
#pragma once

#include "backend/cpu/kernels/formats.h"
#include "backend/cpu/kernels/training/widen.h"

namespace isotone::cpu {
namespace {

// The low half of each word is the nearest integer to values * factor.
ISOTONE_INLINE Words round_scaled(Floats values, Floats factor) {
  return as<Words>(fma(values, factor, splat(0x1.8p23F)));
}

ISOTONE_INLINE Words join_halves(Words low, Words high) { return (low & 0xFFFF) | high << 16; }

inline void encode_pairs(const float* values, const float* factors, int count, PairInput* input) {
  using Shorts = uint16_t __attribute__((vector_size(2 * kLanes)));
  float scaled[kPairStretch];
  for (int i = 0; factors != nullptr && i < count; i += kLanes) {
    store(scaled + i, load_up_to(values + i, count - i) * load_up_to(factors + i, count - i));
  }
  if (factors != nullptr) values = scaled;
  const float largest = largest_magnitude(values, count);
  const Floats inverse = splat(largest > 1e-30F && largest < kInfinity ? kPairLimit / largest : 0);
  input->step = largest / kPairLimit;
  for (int i = 0; i < count; i += kLanes) {
    store(input->words + i / 2,
          __builtin_convertvector(round_scaled(load_up_to(values + i, count - i), inverse), Shorts));
  }
}

template <DType kType>
__attribute__((noinline)) void pair_rows(const RowPatch patch, const float* inverse_steps,
                                         PairPanel* panels) {
  for (int row = 0; row < patch.rows; row += 2) {
    // A last row without a partner meets a zero activation.
    const int partner = lesser(row + 1, patch.rows - 1);
    const Floats factors[2] = {splat(inverse_steps[row]), splat(inverse_steps[partner])};
    for (int done = 0; done < patch.count; done += kChunk) {
      Floats low[kChunkVectors];
      Floats high[kChunkVectors];
      widen_chunk<kType>(patch.start + row * patch.row_bytes, patch.first + done, patch.count - done, low);
      widen_chunk<kType>(patch.start + partner * patch.row_bytes, patch.first + done, patch.count - done,
                         high);
      PairPanel* const pair = panels + done / kPanelRows;
      ISOTONE_UNROLL
      for (int v = 0; v < kChunkVectors; ++v) {
        store(&pair[v * kLanes / kPanelRows].words[row / 2][v * kLanes % kPanelRows],
              join_halves(round_scaled(low[v], factors[0]), round_scaled(high[v], factors[1])));
      }
    }
  }
}

inline void pairs_from_rows(const RowPatch& patch, const float* inverse_steps, PairPanel* panels) {
  with_type(patch.type, [&]<class Tag>(Tag) { pair_rows<Tag::kValue>(patch, inverse_steps, panels); });
}

template <DType kType>
void pair_panel(const std::byte* panel, int first_block, int blocks, const float* inverse_steps,
                PairPanel* out) {
  constexpr int kBlockBytes = panel_block_bytes(kType);
  for (int row = 0; row < kPanelRows; row += kLanes) {
    const auto factor = load<Floats>(inverse_steps + row);
    for (int block = 0; block < blocks; ++block) {
      ISOTONE_UNROLL
      for (int index = 0; index < kChunk / 8; ++index) {
        typename Format<kType>::Rule::Piece piece;
        Format<kType>::unpack({panel + (first_block + block) * kBlockBytes, row}, index, piece);
        ISOTONE_UNROLL
        for (int i = 0; i < 8; i += 2) {
          store(&out->words[(block * kChunk + index * 8 + i) / 2][row],
                join_halves(round_scaled(as<Floats>(piece.words[i]), factor),
                            round_scaled(as<Floats>(piece.words[i + 1]), factor)));
        }
      }
    }
  }
}

inline void pairs_from_panel(DType type, const std::byte* panel, int first_block, int blocks,
                             const float* inverse_steps, PairPanel* out) {
  (type == DType::f32   ? pair_panel<DType::f32>
   : type == DType::f16 ? pair_panel<DType::f16>
                        : pair_panel<DType::bf16>)(panel, first_block, blocks, inverse_steps, out);
}

template <int kTokens>
ISOTONE_INLINE void multiply_pair_tile(const PairProduct& job, int output, int token) {
  constexpr int kVectors = kPairTile.vectors;
  const PairPanel* const panels = job.panels + output / kPanelRows;
  const PairInput* const inputs = job.inputs + token;
  Words dots[kTokens][kVectors] = {};
  for (int64_t pair = 0; pair < job.pairs; ++pair) {
    Words weights[kVectors];
    ISOTONE_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      weights[v] = load<Words>(&panels[v * kLanes / kPanelRows].words[pair][v * kLanes % kPanelRows]);
    }
    ISOTONE_UNROLL
    for (int t = 0; t < kTokens; ++t) {
      const Words activations = splat(inputs[t].words[pair]);
      ISOTONE_UNROLL
      for (int v = 0; v < kVectors; ++v) dots[t][v] = dot_pairs(dots[t][v], weights[v], activations);
    }
  }
  ISOTONE_UNROLL
  for (int i = 0; i < kTokens * kVectors; ++i) {
    const int column = output + i % kVectors * kLanes;
    float* const at = job.sums + (token + i / kVectors) * job.sums_stride + column;
    Floats dot = to_floats(dots[i / kVectors][i % kVectors]);
    if (job.output_steps != nullptr) dot *= load<Floats>(job.output_steps + column);
    store(at, fma(dot, splat(inputs[i / kVectors].step), job.add ? load<Floats>(at) : Floats{}));
  }
}

inline void multiply_pairs(const PairProduct& given) {
  constexpr int kTokens = kPairTile.tokens;
  constexpr int kOutputs = kPairTile.vectors * kLanes;
  static_assert(kOutputs % kPanelRows == 0 && kChunk % kOutputs == 0);
  const PairProduct job = given;
  const UpcomingRows& next = job.upcoming;
  const int outputs = job.panel_count * kPanelRows;
  // Each tile fetches its share of the upcoming lines.
  const int share =
      next.rows * (next.bytes / kCacheLine + 2) / greater(1, outputs / kOutputs * (job.tokens / kTokens)) + 1;
  int row = 0;
  int offset = 0;
  for (int output = 0; output < outputs; output += kOutputs) {
    int token = 0;
    for (; token + kTokens <= job.tokens; token += kTokens) {
      for (int line = 0; line < share && row < next.rows; ++line) {
        __builtin_prefetch(next.start + row * next.stride + lesser(offset, next.bytes - 1), 0, 2);
        row += offset >= next.bytes ? 1 : 0;
        offset = offset >= next.bytes ? 0 : offset + kCacheLine;
      }
      multiply_pair_tile<kTokens>(job, output, token);
    }
    for (; token + 2 <= job.tokens; token += 2) multiply_pair_tile<2>(job, output, token);
    if (token < job.tokens) multiply_pair_tile<1>(job, output, token);
  }
}

constexpr PairKernels kPairKernels{.encode = &encode_pairs,
                                   .from_rows = &pairs_from_rows,
                                   .from_panel = &pairs_from_panel,
                                   .multiply = &multiply_pairs};

}  // namespace
}  // namespace isotone::cpu
