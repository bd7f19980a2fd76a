// The operations that take each row by itself, in both directions.
#pragma once

#include <array>
#include <vector>

#include "program/program.h"
#include "train/batch.h"
#include "train/grid.h"
#include "train/workers.h"

namespace isotone::training {

// An instruction's buffers. Those that it does not need are absent.
struct Operands {
  std::array<Grid, 3> inputs;
  std::array<Gradient, 3> input_gradients;
  Grid output;
  Grid output_gradient;
  Grid hidden;
};

// The derivative of cap * tanh(x / cap), from its value.
inline float soft_cap_slope(float capped, float cap) { return 1 - capped / cap * (capped / cap); }

class RowOperations {
 public:
  // `vectors` has, by WeightId, each weight that is neither a table nor a product's. With `releases`, a
  // table's file pages leave resident memory after each look-up.
  RowOperations(Workers& workers, const Program& program, const std::vector<std::vector<float>>& vectors,
                const Batch& batch, bool releases);

  // For anything but a product, attention and the cache.
  void forward(const Action& action, const Operands& operands) const;
  void backward(const Action& action, const Operands& operands) const;

 private:
  using Memory = Workers::Memory;

  void forward_row(const Action& action, const Operands& operands, int row) const;
  void backward_row(const Action& action, const Operands& operands, int row, Memory& memory) const;
  void activate_backward(const Activate& op, const Operands& operands, int row, float* scratch) const;
  void rotate(const Rope& op, int row, bool back, const Grid& input, float* output) const;

  Workers& workers_;
  const Program& program_;
  const std::vector<std::vector<float>>& vectors_;
  const Batch& batch_;
  bool releases_;
  std::vector<std::vector<float>> rotations_;  // for each rotary: [position, cosines, sines, negated sines]
};

}  // namespace isotone::training
