// Reads windows of rows from the disk a little before a step needs them. Steps go through the windows in the
// order in which they were added, so reading overlaps computing.
#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <vector>

#include "system/pages.h"
#include "tensor/matrix_reader.h"

namespace isotone::cpu {

class WeightStream {
 public:
  static constexpr int kSlots = 4;

  // A window has the same rows of one matrix or two.
  void add(std::vector<Matrix> pieces);
  // Waits for a window, and gives its pieces, packed one after another. They last until the next call. Throws
  // if a read failed.
  std::byte* open(size_t window);

 private:
  void read(size_t window, int slot);
  void restart(size_t window);

  std::vector<std::vector<Matrix>> windows_;
  int64_t slot_bytes_ = 0;
  Pages memory_;
  MatrixReader reader_;
  std::array<std::optional<MatrixReader::Batch>, kSlots> batches_;
  // The open window is in this slot, and those that follow it are in the next slots.
  int slot_ = 0;
  std::optional<size_t> open_;
};

}  // namespace isotone::cpu
