// The two loop orders of a matrix product, over any format.
#pragma once

#include "backend/cpu/kernels/formats.h"

namespace isotone::cpu {
namespace {

constexpr int kCacheLine = 64;

template <class Weights>
struct Shape {
  using Input = typename Weights::Rule::Input;
  static constexpr int kPieces = panel_layout(Weights::kType).block_values / Input::kValues;  // in a block
  static constexpr int kBlockBytes = panel_block_bytes(Weights::kType);
};

// Where piece `piece` of row `row` lies among an operand's inputs.
template <class Input>
ISOTONE_INLINE int64_t input_index(int piece, int row, int rows) {
  constexpr unsigned kStretch = Input::kPerStretch;
  return (int64_t{piece / kStretch} * rows + row) * kStretch + piece % kStretch;
}

template <class Input>
ISOTONE_INLINE const Input* first_input(const Product& job, int piece) {
  return reinterpret_cast<const Input*>(job.operand) +
         input_index<Input>(piece, job.first_token, job.operand_rows);
}

template <class Input>
void encode_row(const float* values, int first, int count, std::byte* operand, int row, int rows) {
  float padded[kChunk];
  for (int done = 0; done < count; done += kChunk) {
    const float* chunk = values + done;
    if (count - done < kChunk) [[unlikely]] {
      for (int i = 0; i < kChunk; ++i) padded[i] = i < count - done ? chunk[i] : 0;
      chunk = padded;
    }
    Input* inputs =
        reinterpret_cast<Input*>(operand) + input_index<Input>((first + done) / Input::kValues, row, rows);
    ISOTONE_UNROLL
    for (int i = 0; i < kChunk / Input::kValues; ++i) inputs[i].set(chunk + i * Input::kValues);
  }
}

// One core draws the most from memory with several sequential streams, each fetched a little ahead.
constexpr int kStreams = 8;
constexpr int kFetchAhead = 768;

// Unpacks each piece into registers and uses it at once. Each stream is a run of panels.
template <class Weights, bool kOneToken>
void multiply_streams(const Product job) {
  using Rule = typename Weights::Rule;
  using Input = typename Rule::Input;
  constexpr int kPieces = Shape<Weights>::kPieces;
  constexpr int kBlockBytes = Shape<Weights>::kBlockBytes;
  constexpr int kPieceBytes = kBlockBytes / kPieces;
  const int tokens = kOneToken ? 1 : job.tokens;
  const int64_t panel_bytes = int64_t{job.blocks} * kBlockBytes;
  const int rounds = (job.panels + kStreams - 1) / kStreams;

  for (int token = 0; token < tokens; ++token) {
    std::memset(job.sums + token * job.sums_stride, 0, sizeof(float) * job.panels * kPanelRows);
  }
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
            __builtin_prefetch(start + index * kPieceBytes + kFetchAhead + line);
          }
#pragma GCC unroll 1
          for (int row = 0; row < kPanelRows; row += kLanes) {
            typename Rule::Piece piece;
            Weights::unpack({start, row}, index, piece);
            for (int token = 0; token < tokens; ++token) {
              float* at = panel_sums + token * job.sums_stride + row;
              Floats sum[1][1] = {{load<Floats>(at)}};
              Rule::apply(sum, &piece, inputs + index + token * Input::kPerStretch);
              store(at, sum[0][0]);
            }
          }
        }
      }
    }
  }
}

template <class Weights>
void multiply_streamed(const Product& job) {
  job.tokens == 1 ? multiply_streams<Weights, true>(job) : multiply_streams<Weights, false>(job);
}

// One stretch of kTileVectors vectors of rows, unpacked, and the tokens that it meets.
template <class Rule>
struct Tile {
  const typename Rule::Piece* pieces;  // [count, kTileVectors]
  int count;
  bool starts_sums;
  const typename Rule::Input* inputs;
  float* sums;
  int sums_stride;
};

template <class Rule, int kTokens>
ISOTONE_INLINE void multiply_tokens(const Tile<Rule>& tile, int token) {
  using Input = typename Rule::Input;
  float* at = tile.sums + token * tile.sums_stride;
  Floats sums[kTokens][kTileVectors];
  ISOTONE_UNROLL
  for (int i = 0; i < kTokens * kTileVectors; ++i) {
    const float* sum = at + i / kTileVectors * tile.sums_stride + i % kTileVectors * kLanes;
    sums[i / kTileVectors][i % kTileVectors] = tile.starts_sums ? Floats{} : load<Floats>(sum);
    __builtin_prefetch(sum + kTokens * tile.sums_stride);
  }
  const Input* inputs = tile.inputs + token * Input::kPerStretch;
  const auto* next = reinterpret_cast<const std::byte*>(inputs + kTokens * Input::kPerStretch);
  for (int piece = 0; piece < tile.count; ++piece, next += kTokens * sizeof(Input)) {
    ISOTONE_UNROLL
    for (size_t line = 0; line < kTokens * sizeof(Input); line += kCacheLine) __builtin_prefetch(next + line);
    Rule::apply(sums, tile.pieces + piece * kTileVectors, inputs + piece);
  }
  ISOTONE_UNROLL
  for (int i = 0; i < kTokens * kTileVectors; ++i) {
    store(at + i / kTileVectors * tile.sums_stride + i % kTileVectors * kLanes,
          sums[i / kTileVectors][i % kTileVectors]);
  }
}

// The packed weights of the next tile, fetched a few lines at a time while this one is in use.
struct Upcoming {
  const std::byte* start;
  int64_t panel_bytes;
  int bytes;  // in each panel
};

constexpr int kTileRows = kTileVectors * kLanes;

template <class Rule>
__attribute__((noinline)) void multiply_tile(const Tile<Rule> tile, int tokens, const Upcoming upcoming) {
  constexpr int kTokens = Rule::kTileTokens;
  const int share = (upcoming.bytes / (tokens / kTokens + 1) / kCacheLine + 1) * kCacheLine;
  int token = 0;
  for (int fetched = 0; token + kTokens <= tokens; token += kTokens) {
    for (const int end = lesser(fetched + share, upcoming.bytes); fetched < end; fetched += kCacheLine) {
      ISOTONE_UNROLL
      for (int row = 0; row < kTileRows; row += kPanelRows) {
        __builtin_prefetch(upcoming.start + row / kPanelRows * upcoming.panel_bytes + fetched, 0, 2);
      }
    }
    multiply_tokens<Rule, kTokens>(tile, token);
  }
  if constexpr (kTokens > 4) {
    for (; token + 4 <= tokens; token += 4) multiply_tokens<Rule, 4>(tile, token);
  }
  for (; token < tokens; ++token) multiply_tokens<Rule, 1>(tile, token);
}

// Unpacks a tile once, into the first-level cache, and runs every token past it.
template <class Weights>
void multiply_tiled(const Product& job) {
  using Rule = typename Weights::Rule;
  using Input = typename Rule::Input;
  constexpr int kPieces = Shape<Weights>::kPieces;
  constexpr int kBlockBytes = Shape<Weights>::kBlockBytes;
  constexpr int kStretchBlocks = Input::kPerStretch / kPieces;
  // Up to eight pieces a block are unrolled, which makes their shifts constants.
  constexpr int kUnrolled = kPieces <= 8 ? kPieces : 1;
  const int64_t panel_bytes = int64_t{job.blocks} * kBlockBytes;
  const int rows = job.panels * kPanelRows;
  const auto locate = [&](int row, int block) {
    return job.weights + row / kPanelRows * panel_bytes + block * kBlockBytes;
  };

  typename Rule::Piece pieces[Input::kPerStretch][kTileVectors];
  for (int first = 0; first < job.blocks; first += kStretchBlocks) {
    const int count = lesser(kStretchBlocks, job.blocks - first) * kPieces;
    for (int top = 0; top < rows; top += kTileRows) {
      for (int v = 0; v < kTileVectors; ++v) {
        const int row = top + v * kLanes;
        for (int piece = 0; piece < count; piece += kUnrolled) {
          const Block<Weights::kType> block{locate(row, first + piece / kPieces), row % kPanelRows};
          ISOTONE_UNROLL
          for (int i = 0; i < kUnrolled; ++i) {
            Weights::unpack(block, kUnrolled == kPieces ? i : piece % kPieces, pieces[piece + i][v]);
          }
        }
      }
      const std::byte* next =
          top + kTileRows < rows ? locate(top + kTileRows, first) : locate(0, first + kStretchBlocks);
      multiply_tile<Rule>({&pieces[0][0], count, first == 0, first_input<Input>(job, first * kPieces),
                           job.sums + top, job.sums_stride},
                          job.tokens, {next, panel_bytes, kStretchBlocks * kBlockBytes});
    }
  }
}

template <class Weights, bool kStreamed = true>
ProductKernel product_kernel() {
  using Input = typename Weights::Rule::Input;
  ProductKernel kernel{.encoding = {.stretch_values = Input::kValues * Input::kPerStretch,
                                    .stretch_bytes = sizeof(Input) * Input::kPerStretch,
                                    .encode = &encode_row<Input>},
                       .streamed = &multiply_tiled<Weights>,
                       .tiled = &multiply_tiled<Weights>};
  if constexpr (kStreamed) kernel.streamed = &multiply_streamed<Weights>;
  return kernel;
}

}  // namespace
}  // namespace isotone::cpu
