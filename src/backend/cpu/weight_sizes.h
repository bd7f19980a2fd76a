// How a program uses each weight, the memory that takes, and which weights a placement keeps resident.
#pragma once

#include <cstdint>
#include <vector>

#include "program/executor.h"

namespace isotone::cpu {

enum class WeightUse {
  gathered,   // a table whose rows are read from the file one by one
  vector,     // kept as floats
  embedding,  // a table whose rows are spread through the file, so it is packed like the rest
  matrix,
  head,
  expert,
};

std::vector<WeightUse> find_uses(const Program& program);

// Whether its rows are plain bytes of a file, which cost nothing to read again.
bool is_plain(const Matrix& matrix);

// By WeightId, whether it is packed for good. The matrices that are not lie evenly through the program, so
// that reading them overlaps computing with the rest.
std::vector<bool> choose_resident(const Program& program, const std::vector<WeightUse>& uses,
                                  const Placement& placement);

// The rows that one of `threads` packs or converts at a time; a multiple of kChunk.
int task_rows(const Matrix& matrix, int threads);

// The rows of a weight that are streamed at a time, beside as many of `matrices` - 1 others.
int window_rows(const Matrix& matrix, WeightUse use, int matrices, const ExecutorOptions& options);

// Of `fixed`, only the part that weights take. `loading` is how much of that is in use only while they load.
struct WeightFootprint {
  Footprint footprint;
  int64_t loading = 0;
};
WeightFootprint weight_footprint(const Program& program, const ExecutorOptions& options);

}  // namespace isotone::cpu
