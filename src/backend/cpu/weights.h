// A program's weights in the forms that the CPU kernels read.
//
// Claiming fresh memory for a whole model takes several times as long as reading it, so the first
// token does not wait for that. Until a matrix is packed, each band of it is packed from the file into
// a worker's staging area as it is needed, which gives the same bits. A matrix that the placement has no room
// for is never packed for good: it passes that way in every step or, from the disk, through a WeightStream.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "backend/cpu/kernel_set.h"
#include "backend/cpu/packed_matrix.h"
#include "backend/cpu/weight_sizes.h"
#include "base/thread_pool.h"
#include "system/pages.h"

namespace isotone::cpu {

class WeightStream;

// Some of a stage's rows, whose weights are at hand together.
struct Window {
  int first_row = 0;  // like `rows`, a multiple of kChunk
  int rows = 0;
  int streamed = kNone;  // for Weights::open()
};

class Weights {
 public:
  // Packs at once only what is costly to read twice, or everything that stays if some weights do not. With
  // `dry` it reads nothing, and can serve no step. The program and the options must outlive it.
  Weights(const Program& program, ThreadPool& pool, const ExecutorOptions& options, bool dry);
  ~Weights();

  // Packs another quarter of the model, if any is left, and lets its file pages go.
  void pack_more();

  // Appends the rows of a stage's next product, which has one matrix or, with `up`, two side by side. Stages
  // call it in the order in which they run.
  void add_windows(WeightId weight, WeightId up, std::vector<Window>& windows);
  // Must precede multiply() over the window's rows.
  void open(const Window& window);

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
  enum class State {
    absent,    // read from the file whenever it is needed
    waiting,   // read through the file's map until it is packed
    packed,    // for good
    windowed,  // the rows of the open window are packed
  };
  struct Entry {
    Matrix source;
    State state = State::absent;
    PackedMatrix packed;
    int first_packed_row = 0;
    std::vector<float> floats;
  };
  struct Piece {
    WeightId weight;
    int first_row;
    Matrix rows;
  };
  struct WorkerMemory {
    std::vector<std::byte> converted;
    std::vector<std::byte> staging;
  };

  void pack(const std::vector<Entry*>& entries);
  void spill_absent();
  std::span<const std::byte> read(const Entry& entry, int first_row, int rows, int worker);

  ThreadPool& pool_;
  const ExecutorOptions& options_;
  std::vector<WeightUse> uses_;
  Pages memory_;
  std::vector<Entry> entries_;   // by WeightId
  std::vector<Entry*> waiting_;  // to be packed, from the back
  std::vector<WorkerMemory> workers_;
  std::vector<std::vector<Piece>> streamed_;  // by Window::streamed
  std::unique_ptr<WeightStream> stream_;      // if there are any
};

}  // namespace isotone::cpu
