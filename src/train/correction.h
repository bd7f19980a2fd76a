// One weight's part of an adapter, read where its tensors lie.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace isotone::training {

// A product with the weight gains scale * up (down x).
struct Correction {
  int rank = 0;  // 0 for a weight that is left alone
  float scale = 0;
  const float* down = nullptr;    // [rank, the weight's columns]
  const float* up = nullptr;      // [any number of rows, rank]
  std::span<const int32_t> rows;  // the row of `up` for each of the weight's; empty for the same
  // Laid out alike, and added to. Null unless it is being trained.
  float* down_gradient = nullptr;
  float* up_gradient = nullptr;

  bool is_trained() const { return down_gradient != nullptr; }
  int64_t up_offset(int row) const { return int64_t{rows.empty() ? row : rows[row]} * rank; }
};

using Corrections = std::vector<Correction>;  // by WeightId

}  // namespace isotone::training
