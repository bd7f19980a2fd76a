// A matrix product with many tokens, over any format, and the kernel that joins it to the streamed one.
#pragma once

#include "backend/cpu/kernels/streamed_product.h"

namespace isotone::cpu {
namespace {

// One stretch of some vectors of rows, unpacked, and the tokens that it meets.
template <class Rule>
struct Tile {
  const typename Rule::Piece* pieces;  // [count, Rule::kTile.vectors]
  int count;
  bool starts_sums;
  const typename Rule::Input* inputs;
  float* sums;
  int sums_stride;
};

template <class Rule, int kVectors, int kTokens>
ISOTONE_INLINE void multiply_tokens(const Tile<Rule>& tile, int token) {
  using Input = typename Rule::Input;
  float* const first_sum = tile.sums + token * tile.sums_stride;
  const auto sum_at = [&](int i) {
    return first_sum + i / kVectors * tile.sums_stride + i % kVectors * kLanes;
  };
  Floats sums[kTokens][kVectors];
  ISOTONE_UNROLL
  for (int i = 0; i < kTokens * kVectors; ++i) {
    sums[i / kVectors][i % kVectors] = tile.starts_sums ? Floats{} : load<Floats>(sum_at(i));
    if (i % kVectors * kLanes % kPanelRows == 0) __builtin_prefetch(sum_at(i + kTokens * kVectors));
  }
  const Input* inputs = tile.inputs + token * Input::kPerStretch;
  const auto* next = reinterpret_cast<const std::byte*>(inputs + kTokens * Input::kPerStretch);
  for (int piece = 0; piece < tile.count; ++piece, next += kTokens * sizeof(Input)) {
    ISOTONE_UNROLL
    for (size_t line = 0; line < kTokens * sizeof(Input); line += kCacheLine) __builtin_prefetch(next + line);
    Rule::apply(sums, tile.pieces + piece * Rule::kTile.vectors, inputs + piece);
  }
  ISOTONE_UNROLL
  for (int i = 0; i < kTokens * kVectors; ++i) store(sum_at(i), sums[i / kVectors][i % kVectors]);
}

// The packed weights of the next tile, fetched a few lines at a time while this one is in use.
struct Upcoming {
  const std::byte* start;
  int64_t panel_bytes;
  int bytes;  // in each panel
};

template <class Rule, int kVectors>
__attribute__((noinline)) void multiply_tile(const Tile<Rule> tile, int tokens, const Upcoming upcoming) {
  constexpr int kTokens = Rule::kTile.tokens;
  const int share = (upcoming.bytes / greater(1, tokens / kTokens) / kCacheLine + 1) * kCacheLine;
  int token = 0;
  for (int fetched = 0; token + kTokens <= tokens; token += kTokens) {
    for (const int end = lesser(fetched + share, upcoming.bytes); fetched < end; fetched += kCacheLine) {
      ISOTONE_UNROLL
      for (int row = 0; row < kVectors * kLanes; row += kPanelRows) {
        __builtin_prefetch(upcoming.start + row / kPanelRows * upcoming.panel_bytes + fetched, 0, 2);
      }
    }
    multiply_tokens<Rule, kVectors, kTokens>(tile, token);
  }
  if constexpr (kTokens > 2) {
    for (; token + 2 <= tokens; token += 2) multiply_tokens<Rule, kVectors, 2>(tile, token);
  }
  for (; token < tokens; ++token) multiply_tokens<Rule, kVectors, 1>(tile, token);
}

// Unpacks a tile once, into the first-level cache, and runs every token past it.
template <class Weights>
void multiply_tiled(const Product& job) {
  using Rule = typename Weights::Rule;
  using Input = typename Rule::Input;
  constexpr int kPieces = Shape<Weights>::kPieces;
  constexpr int kBlockBytes = Shape<Weights>::kBlockBytes;
  constexpr int kStretchBlocks = Input::kPerStretch / kPieces;
  constexpr int kVectors = Rule::kTile.vectors;
  constexpr int kRows = kVectors * kLanes;
  // A job's rows are whole chunks, so a taller tile can be left with one chunk.
  constexpr int kLastVectors = kRows > kChunk ? kChunk / kLanes : kVectors;
  // Unrolling a block's pieces makes their shifts constants.
  constexpr int kUnrolled = kPieces <= 8 ? kPieces : 1;
  const int64_t panel_bytes = int64_t{job.blocks} * kBlockBytes;
  const int rows = job.panels * kPanelRows;
  const auto locate = [&](int row, int block) {
    return job.weights + row / kPanelRows * panel_bytes + block * kBlockBytes;
  };

  typename Rule::Piece pieces[Input::kPerStretch][kVectors];
  for (int first = 0; first < job.blocks; first += kStretchBlocks) {
    const int count = lesser(kStretchBlocks, job.blocks - first) * kPieces;
    for (int top = 0; top < rows; top += kRows) {
      for (int v = 0, row = top; row < lesser(rows, top + kRows); ++v, row += kLanes) {
        for (int piece = 0; piece < count; piece += kUnrolled) {
          const Block<Weights::kType> block{locate(row, first + piece / kPieces), row % kPanelRows};
          ISOTONE_UNROLL
          for (int i = 0; i < kUnrolled; ++i) {
            Weights::unpack(block, kUnrolled == kPieces ? i : piece % kPieces, pieces[piece + i][v]);
          }
        }
      }
      const Tile<Rule> tile{.pieces = &pieces[0][0],
                            .count = count,
                            .starts_sums = first == 0,
                            .inputs = first_input<Input>(job, first * kPieces),
                            .sums = job.sums + top,
                            .sums_stride = job.sums_stride};
      const Upcoming upcoming{
          .start = top + kRows < rows ? locate(top + kRows, first) : locate(0, first + kStretchBlocks),
          .panel_bytes = panel_bytes,
          .bytes = kStretchBlocks * kBlockBytes};
      (top + kRows <= rows ? multiply_tile<Rule, kVectors>
                           : multiply_tile<Rule, kLastVectors>)(tile, job.tokens, upcoming);
    }
  }
}

// Every loop order gives the same bits.
template <class Weights>
void multiply_any(const Product& job) {
  (job.tokens < kTiledFromTokens ? multiply_streamed<Weights> : multiply_tiled<Weights>)(job);
}

template <class Weights, bool kStreamed = true>
ProductKernel product_kernel() {
  constexpr Encoding kEncoding = encoding_of<typename Weights::Rule::Input>();
  if constexpr (kStreamed) return {kEncoding, &multiply_any<Weights>};
  return {kEncoding, &multiply_tiled<Weights>};
}

}  // namespace
}  // namespace isotone::cpu
