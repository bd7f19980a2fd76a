// The model's weights in GPU memory, all in one allocation.
#pragma once

#include <array>
#include <map>
#include <utility>

#include "backend/cuda/device.h"
#include "base/thread_pool.h"
#include "program/program.h"

namespace isotone::cuda {

// Until allocate() is called it only adds up sizes, and the addresses that it gives are null.
class WeightStore {
 public:
  WeightStore(Device& device, const Program& program, int threads);

  // Makes room for all that was asked for so far. Asking for it again then copies it.
  void allocate();
  // Waits for the copies, and frees what they needed.
  void finish();

  StoredMatrix stored(WeightId weight);
  // With `odd_rows`, the rows of the two alternate.
  PackedMatrix packed(WeightId weight, WeightId odd_rows = kNone);
  // Matrices of one shape and type, one after another. Packed, each is filled up to whole bands, and its
  // rows alternate with those of its match in `odd_rows`, unless that is empty.
  StoredMatrix stored_stack(std::span<const WeightId> weights);
  PackedMatrix packed_stack(std::span<const WeightId> weights, std::span<const WeightId> odd_rows = {});
  // Null for kNone.
  const float* vector(WeightId weight);
  const float* vector(std::span<const float> values);

 private:
  struct Staging {
    Staging(Device& device, int threads) : pool(threads), rows(device, "loading the weights") {}
    ThreadPool pool;
    Buffer rows;
    std::array<PinnedBuffer, 2> pinned;
    std::array<Event, 2> copied{make_event(), make_event()};
    int turn = 0;
  };

  void pack(std::span<const Matrix> sources, const PackedMatrix& to, int64_t first_row);
  uint8_t* take(int64_t bytes);
  void copy_rows(std::span<const Matrix> sources, int64_t first, int64_t count, void* to);

  Device& device_;
  const Program& program_;
  int threads_;
  Buffer memory_;
  int64_t taken_ = 0;
  std::unique_ptr<Staging> staging_;
  std::map<WeightId, StoredMatrix> stored_;
  std::map<std::pair<WeightId, WeightId>, PackedMatrix> packed_;
};

}  // namespace isotone::cuda
