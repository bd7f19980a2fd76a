// A program's weights in the forms that the CPU kernels read.
//
// Claiming fresh memory for a whole model takes several times as long as reading it, so the first
// token does not wait for that. Until a matrix is packed, each band of it is packed from the file into
// a worker's staging area as it is needed, which gives the same bits.
#pragma once

#include <vector>

#include "backend/cpu/kernel_set.h"
#include "backend/cpu/packed_matrix.h"
#include "base/thread_pool.h"
#include "program/program.h"
#include "system/pages.h"

namespace isotone::cpu {

// From this many tokens on, unpacking a tile once beats unpacking on the way.
constexpr int kTiledFromTokens = 12;

class Weights {
 public:
  // Packs at once only what is costly to read twice: matrices that are converted or transposed.
  Weights(const Program& program, ThreadPool& pool);

  // Packs another quarter of the model, if any is left, and lets its file pages go.
  void pack_more();

  // Runs `job`, whose weights it fills in, over rows [first_row, first_row + rows) of a matrix.
  // `first_row` is a multiple of kChunk, and job.sums has room for a multiple of kChunk.
  void multiply(const ProductKernel& kernel, WeightId weight, int first_row, int rows, Product job,
                int worker);

  void read_row(WeightId weight, int row, float* values, int worker);
  // Any other weight, such as a norm's scale or a bias; null for kNone.
  const float* vector(WeightId weight) const {
    return weight == kNone ? nullptr : entries_[weight].floats.data();
  }

 private:
  struct Entry {
    const Matrix* source = nullptr;
    PackedMatrix packed;  // only if a product reads it: a table that is just looked up stays in its file
    bool is_packed = false;
    std::vector<float> floats;
  };
  struct WorkerMemory {
    std::vector<std::byte> converted;
    std::vector<std::byte> staging;
  };

  void pack(const std::vector<Entry*>& entries);

  ThreadPool& pool_;
  Pages memory_;
  std::vector<Entry> entries_;   // by WeightId
  std::vector<Entry*> waiting_;  // to be packed, from the back
  std::vector<WorkerMemory> workers_;
};

}  // namespace isotone::cpu
