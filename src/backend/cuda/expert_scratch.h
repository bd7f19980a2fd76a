// The memory that mixtures of experts work in, one after another, and their counts of rows.
#pragma once

#include <vector>

#include "backend/cuda/plan.h"

namespace isotone::cuda {

class ExpertScratch {
 public:
  ExpertScratch(Device& device, const Plan& plan);

  // Makes room for a step of so many rows. The addresses below may change.
  void reserve(int rows);

  Choice* choices() const { return memory_.data<Choice>(); }
  TileList tiles(bool large) const;
  // These three have a row for each place. Before the gate there may be two hidden values.
  NarrowRows narrow_rows() const;
  Activations hidden(int width, int index) const;
  Activations outputs(int width) const;

  unsigned long long* counts() const { return counts_.data<unsigned long long>(); }
  // As Executor::expert_counts(). Waits for the GPU.
  std::vector<std::vector<int64_t>> read_counts() const;

 private:
  // Where each part starts, in bytes.
  struct Offsets {
    int places = 0;
    std::array<int64_t, 2> tile_counts{}, tiles{};
    int64_t scales = 0, narrow = 0, hidden = 0, outputs = 0, end = 0;
  };

  Offsets lay_out(int rows) const;
  template <class T>
  T* at(int64_t offset) const {
    return reinterpret_cast<T*>(memory_.data() + offset);
  }

  Device& device_;
  ExpertSizes sizes_;
  std::vector<int> layers_;
  Offsets offsets_;
  Buffer memory_, counts_;
};

}  // namespace isotone::cuda
