// The loop orders of a matrix product with few tokens, which read the weights in sequential streams.
#pragma once

#include "backend/cpu/kernels/operand.h"

namespace isotone::cpu {
namespace {

// Two vectors of rows share each broadcast of the activations.
constexpr int kStreamVectors = kLanes < kPanelRows ? 2 : 1;
constexpr int kStripPieces = 8;
// With several tokens a core asks for lines more slowly, so it keeps memory busy only by asking far ahead.
constexpr StreamShape kFewShape{.streams = 2, .bytes_ahead = 6144, .locality = 2};
// A piece and the sums of several tokens fit the registers only if one vector holds a panel's rows.
constexpr bool kStripsInRegisters = kLanes == kPanelRows;

template <StreamShape kShape, int kBytes>
ISOTONE_INLINE void fetch_ahead(const std::byte* weights) {
  ISOTONE_UNROLL
  for (int line = 0; line < kBytes; line += kCacheLine)
    __builtin_prefetch(weights + kShape.bytes_ahead + line, 0, kShape.locality);
}

// Unpacks each piece into registers and uses it at once. Each stream is a run of panels.
template <class Weights>
void multiply_one(const Product job) {
  using Rule = typename Weights::Rule;
  using Input = typename Rule::Input;
  constexpr int kPieces = Shape<Weights>::kPieces;
  constexpr int kBlockBytes = Shape<Weights>::kBlockBytes;
  constexpr int kPieceBytes = kBlockBytes / kPieces;
  const int64_t panel_bytes = int64_t{job.blocks} * kBlockBytes;
  const int rounds = (job.panels + kStreamShape.streams - 1) / kStreamShape.streams;

  const float* const end = job.sums + job.panels * kPanelRows;
  for (int round = 0; round < rounds; ++round) {
    for (int block = 0; block < job.blocks; ++block) {
      const Input* inputs = first_input<Input>(job, block * kPieces);
      ISOTONE_UNROLL
      for (int index = 0; index < kPieces; ++index) {
        const std::byte* start = job.weights + round * panel_bytes + block * kBlockBytes;
        for (float* panel_sums = job.sums + round * kPanelRows; panel_sums < end;
             panel_sums += rounds * kPanelRows, start += rounds * panel_bytes) {
          fetch_ahead<kStreamShape, kPieceBytes>(start + index * kPieceBytes);
#pragma GCC unroll 1
          for (int row = 0; row < kPanelRows; row += kStreamVectors * kLanes) {
            typename Rule::Piece pieces[kStreamVectors];
            Floats sums[1][kStreamVectors];
            ISOTONE_UNROLL
            for (int v = 0; v < kStreamVectors; ++v)
              Weights::unpack({start, row + v * kLanes}, index, pieces[v]);
            ISOTONE_UNROLL
            for (int v = 0; v < kStreamVectors; ++v) sums[0][v] = load<Floats>(panel_sums + row + v * kLanes);
            Rule::apply(sums, pieces, inputs + index);
            ISOTONE_UNROLL
            for (int v = 0; v < kStreamVectors; ++v) store(panel_sums + row + v * kLanes, sums[0][v]);
          }
        }
      }
    }
  }
}

// A short run of a panel's blocks, and the inputs and sums of its first token.
template <class Weights>
struct Strip {
  const std::byte* packed;
  int blocks;
  const typename Weights::Rule::Piece* pieces;  // [pieces, kStreamVectors], unless kStripsInRegisters
  const typename Weights::Rule::Input* inputs;
  float* sums;
  int64_t sums_stride;
};

template <class Weights, int kTokens>
__attribute__((noinline)) void multiply_strip(const Strip<Weights>& strip, int tokens) {
  if constexpr (kTokens > 2) {
    if (tokens < kTokens) return multiply_strip<Weights, kTokens - 1>(strip, tokens);
  }
  using Rule = typename Weights::Rule;
  constexpr int kPieces = Shape<Weights>::kPieces;
  constexpr int kPieceBytes = Shape<Weights>::kBlockBytes / kPieces;
  const auto sum_at = [&](int i) {
    return strip.sums + i / kStreamVectors * strip.sums_stride + i % kStreamVectors * kLanes;
  };
  Floats sums[kTokens][kStreamVectors];
  ISOTONE_UNROLL
  for (int i = 0; i < kTokens * kStreamVectors; ++i)
    sums[i / kStreamVectors][i % kStreamVectors] = load<Floats>(sum_at(i));
  const std::byte* packed = strip.packed;
  const auto* input = strip.inputs;
  const auto* const end = input + strip.blocks * kPieces;
  if constexpr (kStripsInRegisters) {
    for (; input < end; input += kPieces, packed += Shape<Weights>::kBlockBytes) {
      ISOTONE_UNROLL
      for (int index = 0; index < kPieces; ++index) {
        fetch_ahead<kFewShape, kPieceBytes>(packed + index * kPieceBytes);
        typename Rule::Piece piece;
        Weights::unpack({packed, 0}, index, piece);
        Rule::apply(sums, &piece, input + index);
        // Otherwise the compiler starts the loads of later pieces, and runs out of registers.
        asm volatile("" ::: "memory");
      }
    }
  } else {
    for (const auto* pieces = strip.pieces; input < end; ++input, pieces += kStreamVectors) {
      fetch_ahead<kFewShape, kPieceBytes>(packed);
      Rule::apply(sums, pieces, input);
      packed += kPieceBytes;
    }
  }
  ISOTONE_UNROLL
  for (int i = 0; i < kTokens * kStreamVectors; ++i)
    store(sum_at(i), sums[i / kStreamVectors][i % kStreamVectors]);
}

// Two tokens or more are bound by both memory and arithmetic. A strip meets them in groups, while what
// follows it is fetched at an even pace.
template <class Weights>
void multiply_few(const Product job) {
  using Rule = typename Weights::Rule;
  using Input = typename Rule::Input;
  constexpr int kPieces = Shape<Weights>::kPieces;
  constexpr int kBlockBytes = Shape<Weights>::kBlockBytes;
  constexpr int kStripBlocks = kStripPieces / kPieces;
  const int64_t panel_bytes = int64_t{job.blocks} * kBlockBytes;
  const int rounds = (job.panels + kFewShape.streams - 1) / kFewShape.streams;
  const int groups = (job.tokens + kStreamShape.tokens - 1) / kStreamShape.tokens;
  const int least = job.tokens / groups;
  const int larger_groups = job.tokens % groups;

  typename Rule::Piece pieces[kStripPieces][kStreamVectors];
  const auto multiply = [&](int panel, int first, int row) {
    Strip<Weights> strip{.packed = job.weights + panel * panel_bytes + first * kBlockBytes,
                         .blocks = lesser(kStripBlocks, job.blocks - first),
                         .pieces = &pieces[0][0],
                         .inputs = first_input<Input>(job, first * kPieces),
                         .sums = job.sums + panel * kPanelRows + row,
                         .sums_stride = job.sums_stride};
    for (int block = 0; !kStripsInRegisters && block < strip.blocks; ++block) {
#pragma GCC unroll 1
      for (int v = 0; v < kStreamVectors; ++v) {
        ISOTONE_UNROLL
        for (int i = 0; i < kPieces; ++i)
          Weights::unpack({strip.packed + block * kBlockBytes, row + v * kLanes}, i,
                          pieces[block * kPieces + i][v]);
      }
    }
    for (int group = 0; group < groups; ++group) {
      const int tokens = least + (group < larger_groups ? 1 : 0);
      multiply_strip<Weights, kStreamShape.tokens>(strip, tokens);
      strip.inputs += tokens * Input::kPerStretch;
      strip.sums += tokens * strip.sums_stride;
    }
  };
  for (int round = 0; round < rounds; ++round) {
    for (int first = 0; first < job.blocks; first += kStripBlocks) {
      for (int panel = round; panel < job.panels; panel += rounds) {
        for (int row = 0; row < kPanelRows; row += kStreamVectors * kLanes) multiply(panel, first, row);
      }
    }
  }
}

template <class Weights>
void multiply_streamed(const Product& job) {
  for (int token = 0; token < job.tokens; ++token) {
    std::memset(job.sums + token * job.sums_stride, 0, sizeof(float) * job.panels * kPanelRows);
  }
  if (job.tokens == 1) multiply_one<Weights>(job);
  if (job.tokens > 1) multiply_few<Weights>(job);
}

}  // namespace
}  // namespace isotone::cpu
