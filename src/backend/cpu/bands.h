// How the rows and tokens of a product are cut into tasks.
#pragma once

#include <vector>

#include "backend/cpu/kernel_set.h"

namespace isotone::cpu {

// A tiled task's sums, and one stretch of its operand, fit the second-level cache.
constexpr int kTaskTokens = 264;
constexpr int kTiledRows = 256;
constexpr int kStreamedRows = 4096;
constexpr int kRowPadding = 16;  // keeps tokens' sums out of each other's cache sets
constexpr int kSumsScratchFloats = kTaskTokens * (kTiledRows + kRowPadding);

struct BandOptions {
  int rows = 0;      // a multiple of kChunk
  int matrices = 1;  // that a task multiplies side by side
  int tokens = 0;    // the most that a band meets
  int runs = 1;      // of tokens, each a task of its own with every band
  int threads = 1;
};

// Sets `bounds` to the bands' boundaries, from 0 to `rows`. Bands shrink towards the end, so that
// threads of unequal speed finish together.
void cut_bands(const BandOptions& options, std::vector<int>& bounds);

// The tokens in each of the fewest equal tasks that cover `tokens`.
int task_tokens(int tokens);

}  // namespace isotone::cpu
