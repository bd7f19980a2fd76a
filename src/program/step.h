// One pass of a program over some rows. Prefill, decode and a mixed batch are all steps.
#pragma once

#include <cstdint>
#include <span>

#include "program/low_rank.h"

namespace isotone {

// The cache stores keys and values in blocks of this many positions; a page is a whole number of
// blocks. Attention's online softmax advances a block at a time.
constexpr int kBlockPositions = 64;

// Attention starts afresh at each multiple of this position, and folds the segments left to right.
constexpr int kSegmentPositions = 512;

// Consecutive rows of a step that continue one sequence.
struct StepSequence {
  int first_row = 0;
  int rows = 0;
  int first_position = 0;
  // Position p lies in cache block blocks[p / kBlockPositions]. It covers the step's rows too.
  std::span<const int32_t> blocks;
  // The same for the layers in the window pool. Entries behind the widest window are never read.
  std::span<const int32_t> window_blocks;
  // The slot of the recurrent state, which the step updates in place. At position 0 it starts afresh.
  int32_t state = 0;
  std::span<const WeightedAdapter> adapters;
  // Further slots, fewer than the rows, to which a rejected draft returns. They get the state as it is
  // before each of the last so many rows.
  std::span<const int32_t> saved_states;
};

// The caller has checked every token, position and block against the program and the cache.
struct Step {
  std::span<const int32_t> tokens;          // one a row
  std::span<const StepSequence> sequences;  // in row order, covering every row
  std::span<const int32_t> output_rows;     // ascending, and may be empty
  std::span<const int32_t> segments;        // which text of a pair each row belongs to; empty for all 0
  std::span<const float> inputs;            // [rows, width], which replace the first Embed's rows; or empty
};

}  // namespace isotone
