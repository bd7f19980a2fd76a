// Products with a weight that training never changes, and with its transpose. Both read the rows where the
// file has them, a band at a time, so the trainer holds no copy, wherever the model is served.
#pragma once

#include <vector>

#include "tensor/matrix.h"
#include "train/grid.h"
#include "train/workers.h"

namespace isotone::training {

class FrozenMatrix {
 public:
  // A matrix whose rows are converted or transposed as they are read is copied at its first use.
  explicit FrozenMatrix(Matrix matrix);
  // What it will hold.
  int64_t bytes() const;

  // Without `exact`, activations are int8 against quantised weights, as in serving, and any other product is
  // one of pairs where the kernel set has that.
  // output = input x weight^T
  void multiply(Workers& workers, bool exact, const Grid& input, const Grid& output);
  // output += input x weight
  void multiply_transposed(Workers& workers, bool exact, const Grid& input, const Gradient& output);
  // Lets the file's pages leave resident memory.
  void release() const { matrix_.release(0, matrix_.rows()); }

 private:
  int rows() const { return static_cast<int>(matrix_.rows()); }
  void copy_if_costly(Workers& workers);
  void find_steps(Workers& workers);
  cpu::RowPatch patch(int first_row, int count, int first_column, int columns, Workers::Memory& memory) const;
  const std::byte* pack(int first_row, int count, Workers::Memory& memory) const;

  void multiply_as_served(Workers& workers, bool exact, const Grid& input, const Grid& output) const;
  void multiply_pairs(Workers& workers, const Grid& input, const Grid& output) const;
  void multiply_transposed_floats(Workers& workers, const Grid& input, const Gradient& output) const;
  void multiply_transposed_pairs(Workers& workers, const Grid& input, const Gradient& output) const;

  Matrix matrix_;
  bool is_costly_ = false;
  // For pair products: each row's largest magnitude over kPairLimit, and the inverse.
  std::vector<float> steps_;
  std::vector<float> inverse_steps_;
};

}  // namespace isotone::training
