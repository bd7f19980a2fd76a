// A program's weights in the forms that the CPU kernels read.
#pragma once

#include <vector>

#include "backend/cpu/packed_matrix.h"
#include "base/thread_pool.h"
#include "program/program.h"
#include "system/pages.h"

namespace isotone::cpu {

class Weights {
 public:
  // Packs, in parallel, every matrix that a product reads, and lets its file pages go.
  Weights(const Program& program, ThreadPool& pool);

  // Empty for a table that is only looked up, which stays in its file.
  const PackedMatrix& packed(WeightId weight) const { return packed_[weight]; }
  // A norm's scale or a bias; null for kNone.
  const float* vector(WeightId weight) const { return weight == kNone ? nullptr : vectors_[weight].data(); }

 private:
  Pages memory_;
  std::vector<PackedMatrix> packed_;
  std::vector<std::vector<float>> vectors_;
};

}  // namespace isotone::cpu
