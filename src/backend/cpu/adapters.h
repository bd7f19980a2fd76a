// Adds each row's own adapters to a product. They read the input as the product's operand encodes it, so
// a program needs no other buffers, and a row without adapters keeps its bits.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "backend/cpu/buffer.h"
#include "base/thread_pool.h"
#include "program/step.h"

namespace isotone::cpu {

class Adapters {
 public:
  // One of a stage's matrices.
  struct Target {
    WeightId weight = kNone;
    int operand = 0;  // of the stage's input
  };

  // Packs the adapters that are new, and drops those that have died.
  void begin(const Step& step);

  // The first half, for a stage. `of_outputs` says that its rows are the step's outputs. False if the stage
  // has nothing to add.
  bool project_down(const KernelSet& kernels, ThreadPool& pool, const Buffer& input, bool of_outputs,
                    std::span<const Target> targets);
  // The second half, for whole chunks of one of those targets' rows. Safe from many threads.
  void add_up(const KernelSet& kernels, int target, int token, int first_row, int chunks, float* sums) const;

 private:
  struct Packed {
    std::weak_ptr<const BoundAdapter> source;
    std::vector<std::vector<float>> ups;  // by WeightId: [chunk of rows, rank, kChunk]
  };
  struct Use {
    const BoundAdapter* adapter = nullptr;
    const Packed* packed = nullptr;
    float weight = 0;
  };

  std::span<const Use> uses_of(int token) const {
    return uses_[sequence_of_[of_outputs_ ? output_rows_[token] : token]];
  }

  std::map<const BoundAdapter*, Packed> packed_;
  bool any_ = false;
  std::vector<std::vector<Use>> uses_;  // by sequence
  std::vector<int> sequence_of_;        // by row
  std::span<const int32_t> output_rows_;

  // Of the current stage.
  bool of_outputs_ = false;
  std::span<const Target> targets_;
  int64_t stride_ = 0;
  std::vector<float> narrow_;               // [token, target, stride_]: each adapter's ranks in turn
  std::vector<std::vector<float>> inputs_;  // by worker
};

}  // namespace isotone::cpu
