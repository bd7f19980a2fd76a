// The loop orders of a matrix product with few tokens, which read several streams of weights at once.
#pragma once

#include "backend/cpu/kernels/operand.h"

namespace isotone::cpu {
namespace {

// Two vectors of rows share each broadcast of the activations.
constexpr int kStreamVectors = kLanes < kPanelRows ? 2 : 1;
constexpr int kStripPieces = 8;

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
          ISOTONE_UNROLL
          for (int line = 0; line < kPieceBytes; line += kCacheLine) {
            __builtin_prefetch(start + index * kPieceBytes + kStreamShape.bytes_ahead + line);
          }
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

// A short run of a panel's pieces, unpacked, and the sums of its first token.
template <class Rule>
struct Strip {
  const typename Rule::Piece* pieces;  // [count, kStreamVectors]
  int count;
  const typename Rule::Input* inputs;
  float* sums;
  int64_t sums_stride;
  const std::byte* upcoming;  // packed weights to fetch meanwhile
};

template <class Rule, int kTokens, int kPieceBytes>
__attribute__((noinline)) void multiply_strip(const Strip<Rule>& strip, int tokens) {
  if constexpr (kTokens > 2) {
    if (tokens < kTokens) return multiply_strip<Rule, kTokens - 1, kPieceBytes>(strip, tokens);
  }
  const auto sum_at = [&](int i) {
    return strip.sums + i / kStreamVectors * strip.sums_stride + i % kStreamVectors * kLanes;
  };
  Floats sums[kTokens][kStreamVectors];
  ISOTONE_UNROLL
  for (int i = 0; i < kTokens * kStreamVectors; ++i)
    sums[i / kStreamVectors][i % kStreamVectors] = load<Floats>(sum_at(i));
  const auto* pieces = strip.pieces;
  const std::byte* upcoming = strip.upcoming;
  for (const auto* input = strip.inputs; input < strip.inputs + strip.count; ++input) {
    ISOTONE_UNROLL
    for (int line = 0; line < kPieceBytes; line += kCacheLine) __builtin_prefetch(upcoming + line);
    Rule::apply(sums, pieces, input);
    upcoming += kPieceBytes;
    pieces += kStreamVectors;
  }
  ISOTONE_UNROLL
  for (int i = 0; i < kTokens * kStreamVectors; ++i)
    store(sum_at(i), sums[i / kStreamVectors][i % kStreamVectors]);
}

// Two tokens or more are bound by both memory and arithmetic. A strip is unpacked once and meets them in
// groups, while the same stream's next strip is fetched at an even pace.
template <class Weights>
void multiply_few(const Product job) {
  using Rule = typename Weights::Rule;
  using Input = typename Rule::Input;
  constexpr int kPieces = Shape<Weights>::kPieces;
  constexpr int kBlockBytes = Shape<Weights>::kBlockBytes;
  constexpr int kStripBlocks = kStripPieces / kPieces;
  const int64_t panel_bytes = int64_t{job.blocks} * kBlockBytes;
  const int rounds = (job.panels + kStreamShape.streams - 1) / kStreamShape.streams;
  const int groups = (job.tokens + kStreamShape.tokens - 1) / kStreamShape.tokens;
  const int least = job.tokens / groups;
  const int larger_groups = job.tokens % groups;

  typename Rule::Piece pieces[kStripPieces][kStreamVectors];
  const auto multiply = [&](int panel, int first, int row) {
    const int blocks = lesser(kStripBlocks, job.blocks - first);
    const std::byte* start = job.weights + panel * panel_bytes + first * kBlockBytes;
    for (int block = 0; block < blocks; ++block) {
#pragma GCC unroll 1
      for (int v = 0; v < kStreamVectors; ++v) {
        ISOTONE_UNROLL
        for (int i = 0; i < kPieces; ++i)
          Weights::unpack({start + block * kBlockBytes, row + v * kLanes}, i, pieces[block * kPieces + i][v]);
      }
    }
    Strip<Rule> strip{.pieces = &pieces[0][0],
                      .count = blocks * kPieces,
                      .inputs = first_input<Input>(job, first * kPieces),
                      .sums = job.sums + panel * kPanelRows + row,
                      .sums_stride = job.sums_stride,
                      .upcoming = start + kStripBlocks * kBlockBytes};
    for (int group = 0; group < groups; ++group) {
      const int tokens = least + (group < larger_groups ? 1 : 0);
      multiply_strip<Rule, kStreamShape.tokens, kBlockBytes / kPieces>(strip, tokens);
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
