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
constexpr int kRegisterTokens = kLanes == kPanelRows ? 4 : 1;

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

// The same for a few tokens, whose sums stay in registers for a strip of one panel.
template <class Weights, int kTokens = kRegisterTokens>
void multiply_few(const Product job) {
  if constexpr (kTokens > 2) {
    if (job.tokens < kTokens) return multiply_few<Weights, kTokens - 1>(job);
  }
  using Rule = typename Weights::Rule;
  constexpr int kPieces = Shape<Weights>::kPieces;
  constexpr int kBlockBytes = Shape<Weights>::kBlockBytes;
  constexpr int kStripBlocks = kStripPieces / kPieces;
  const int half = job.panels / 2;
  for (int round = 0; round < half; ++round) {
    for (int first = 0; first < job.blocks; first += kStripBlocks) {
      for (int panel = round; panel < job.panels; panel += half) {
        float* const panel_sums = job.sums + panel * kPanelRows;
        Floats sums[kTokens][1];
        ISOTONE_UNROLL
        for (int t = 0; t < kTokens; ++t) sums[t][0] = load<Floats>(panel_sums + t * job.sums_stride);
        const std::byte* packed = job.weights + (int64_t{panel} * job.blocks + first) * kBlockBytes;
        const auto* input = first_input<typename Rule::Input>(job, first * kPieces);
        const auto* const end = input + lesser(kStripBlocks, job.blocks - first) * kPieces;
        for (; input < end; input += kPieces, packed += kBlockBytes) {
          ISOTONE_UNROLL
          for (int index = 0; index < kPieces; ++index) {
            fetch_ahead<kFewShape, kBlockBytes / kPieces>(packed + index * (kBlockBytes / kPieces));
            typename Rule::Piece piece;
            Weights::unpack({packed, 0}, index, piece);
            Rule::apply(sums, &piece, input + index);
            // Otherwise the compiler starts the loads of later pieces, and runs out of registers.
            asm volatile("" ::: "memory");
          }
        }
        ISOTONE_UNROLL
        for (int t = 0; t < kTokens; ++t) store(panel_sums + t * job.sums_stride, sums[t][0]);
      }
    }
  }
}

// A short run of blocks in each of two streams, unpacked, and the first token that it has yet to meet.
template <class Rule>
struct Strip {
  const typename Rule::Piece* pieces;  // [count, stream]
  int count;
  const typename Rule::Input* inputs;
  float* sums;
  int64_t sums_stride;
  int64_t sums_apart;  // from one stream to the other
  // With each piece, so many lines of both streams are fetched.
  const std::byte* upcoming;
  int64_t bytes_apart;
  int lines;
};

template <class Rule, int kTokens = kStreamShape.tokens>
__attribute__((noinline)) void multiply_strip(const Strip<Rule>& strip, int tokens) {
  if constexpr (kTokens > 2) {
    if (tokens < kTokens) return multiply_strip<Rule, kTokens - 1>(strip, tokens);
  }
  const auto sum_at = [&](int i) {
    return strip.sums + i / 2 * strip.sums_stride + i % 2 * strip.sums_apart;
  };
  Floats sums[kTokens][2];
  ISOTONE_UNROLL
  for (int i = 0; i < 2 * kTokens; ++i) sums[i / 2][i % 2] = load<Floats>(sum_at(i));
  const std::byte* upcoming = strip.upcoming;
  for (int piece = 0; piece < strip.count; ++piece) {
    for (int line = 0; line < strip.lines; ++line, upcoming += kCacheLine) {
      __builtin_prefetch(upcoming, 0, kFewShape.locality);
      __builtin_prefetch(upcoming + strip.bytes_apart, 0, kFewShape.locality);
    }
    Rule::apply(sums, strip.pieces + 2 * piece, strip.inputs + piece);
  }
  ISOTONE_UNROLL
  for (int i = 0; i < 2 * kTokens; ++i) store(sum_at(i), sums[i / 2][i % 2]);
}

// Several tokens are bound by both memory and arithmetic. A strip is unpacked once and meets them in groups,
// while what follows it is fetched at an even pace.
template <class Weights>
void multiply_several(const Product job) {
  using Rule = typename Weights::Rule;
  using Input = typename Rule::Input;
  constexpr int kPieces = Shape<Weights>::kPieces;
  constexpr int kBlockBytes = Shape<Weights>::kBlockBytes;
  constexpr int kStripBlocks = kStripPieces / kPieces;
  const int half = job.panels / 2;
  const int64_t bytes_apart = int64_t{half} * job.blocks * kBlockBytes;
  const int groups = (job.tokens + kStreamShape.tokens - 1) / kStreamShape.tokens;
  const int least = job.tokens / groups;
  const int larger_groups = job.tokens % groups;
  const int passes = groups * kPanelRows / kLanes;
  const int lines = (kBlockBytes / kPieces + passes * kCacheLine - 1) / (passes * kCacheLine);

  typename Rule::Piece pieces[kStripPieces][2];
  for (int panel = 0; panel < half; ++panel) {
    for (int first = 0; first < job.blocks; first += kStripBlocks) {
      const std::byte* const packed = job.weights + (int64_t{panel} * job.blocks + first) * kBlockBytes;
      const int blocks = lesser(kStripBlocks, job.blocks - first);
      Strip<Rule> strip{.pieces = &pieces[0][0],
                        .count = blocks * kPieces,
                        .sums_stride = job.sums_stride,
                        .sums_apart = half * kPanelRows,
                        .upcoming = packed + kFewShape.bytes_ahead,
                        .bytes_apart = bytes_apart,
                        .lines = lines};
      for (int row = 0; row < kPanelRows; row += kLanes) {
        for (int i = 0; i < 2 * blocks; ++i) {
          const Block<Weights::kType> block{packed + i % 2 * bytes_apart + i / 2 * kBlockBytes, row};
          ISOTONE_UNROLL
          for (int index = 0; index < kPieces; ++index)
            Weights::unpack(block, index, pieces[i / 2 * kPieces + index][i % 2]);
        }
        strip.inputs = first_input<Input>(job, first * kPieces);
        strip.sums = job.sums + panel * kPanelRows + row;
        for (int group = 0; group < groups; ++group) {
          const int tokens = least + (group < larger_groups ? 1 : 0);
          multiply_strip(strip, tokens);
          strip.inputs += tokens * Input::kPerStretch;
          strip.sums += tokens * strip.sums_stride;
          strip.upcoming += strip.count * lines * kCacheLine;
        }
      }
    }
  }
}

ISOTONE_INLINE void clear_sums(const Product& job) {
  for (int token = 0; token < job.tokens; ++token)
    std::memset(job.sums + token * job.sums_stride, 0, sizeof(float) * job.panels * kPanelRows);
}

template <class Weights>
void multiply_streamed(const Product& job) {
  clear_sums(job);
  // A k-quant takes so long to unpack that one token's sum gains from staying in a register too.
  if constexpr (kRegisterTokens > 1 && panel_layout(Weights::kType).block_values > kChunk) {
    if (job.tokens == 1) return multiply_few<Weights, 1>(job);
  } else {
    if (job.tokens == 1) return multiply_one<Weights>(job);
  }
  if constexpr (kRegisterTokens > 1) {
    if (job.tokens <= kRegisterTokens) return multiply_few<Weights>(job);
  }
  multiply_several<Weights>(job);
}

}  // namespace
}  // namespace isotone::cpu
