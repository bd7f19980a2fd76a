// A weight matrix in the panels of panel_layout.h. There is room for a multiple of kChunk
// rows, and the columns of a float matrix are padded with zeros to one.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "tensor/matrix.h"

namespace isotone::cpu {

class PackedMatrix {
 public:
  PackedMatrix() = default;
  // `data` has room for size_of(source).
  PackedMatrix(const Matrix& source, std::byte* data);
  static int64_t size_of(const Matrix& source);

  // Copies rows [first, first + count) in; `first` starts a panel. Threads may pack different panels.
  void pack(const Matrix& source, int first, int count, std::vector<std::byte>& scratch) const;
  // The same for rows that have been read already.
  void pack(std::span<const std::byte> bytes, int first, int count) const;
  // One row as f32.
  void read_row(int row, float* values) const;

  int blocks() const { return blocks_; }
  // The panel that holds `row`.
  std::byte* panel(int row) const;

 private:
  std::byte* data_ = nullptr;
  DType type_ = DType::f32;
  int columns_ = 0;
  int blocks_ = 0;
};

}  // namespace isotone::cpu
