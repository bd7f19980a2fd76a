// A product with a frozen weight, its bias and its low-rank correction, in both directions.
#pragma once

#include "train/correction.h"
#include "train/frozen_matrix.h"

namespace isotone::training {

struct Projection {
  FrozenMatrix& weight;
  const float* bias = nullptr;
  const Correction& correction;
  bool exact = false;

  // Fills `hidden`, [rows, rank], if there is a correction.
  void forward(Workers& workers, const Grid& input, const Grid& hidden, const Grid& output) const;
  // Reads `input` and `hidden` only if the correction is trained. `input_gradient` may be absent.
  void backward(Workers& workers, const Grid& input, const Grid& hidden, const Grid& output_gradient,
                const Gradient& input_gradient) const;
};

}  // namespace isotone::training
