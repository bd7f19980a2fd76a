// What the host hands to the kernels that add adapters to a product.
#pragma once

#include "backend/cuda/kernels/arguments.h"

namespace isotone::cuda {

constexpr int kChunkRanks = 16;       // ranks are padded to a multiple of this
constexpr int kAdapterTileRows = 16;  // the most rows in a tile
constexpr int kDownColumns = 512;     // in a segment of the first product
constexpr int kAdapterThreads = 128;

// One weight's correction.
struct PlacedLowRank {
  const float* down = nullptr;  // [chunks * kChunkRanks, columns rounded up to a multiple of 4]
  const float* up = nullptr;    // [chunks * kChunkRanks, rows]
  int32_t chunks = 0;
  float scale = 0;
};

// One adapter of a sequence's stack.
struct StackEntry {
  const PlacedLowRank* weights = nullptr;  // by WeightId
  float weight = 1;
  int32_t first_chunk = 0;  // after the most that the entries before it can have
};

// Consecutive rows with one stack, which may be empty.
struct AdapterTile {
  int32_t first_row = 0;
  int32_t rows = 0;
  int32_t first_entry = 0;
  int32_t entries = 0;
};

struct AdaptedPart {
  WeightId weight = kNone;
  Activations sums;  // the product so far
  int step = 1;      // from one of its columns to the next
};

// Rows are counted from the first of a slice of the step, which is row `first_row` to the tiles.
struct AdapterArguments {
  const AdapterTile* tiles = nullptr;
  const StackEntry* entries = nullptr;
  int first_row = 0;
  Activations input;
  const float* norm_scale = nullptr;  // of an RMS norm that comes first
  float epsilon = 0;
  // Pairs of a segment's product with one rank, and of its squares: [rows, parts, chunks, segments, ranks].
  float* reduced = nullptr;
  int chunks = 0;
  int segments = 0;
  int part_count = 0;
  AdaptedPart parts[kMaxParts];
  // If this is set, the parts are a gate and its factor. Otherwise their sums are corrected in place.
  Activations gated;
  Activation activation = Activation::silu;
};

}  // namespace isotone::cuda
