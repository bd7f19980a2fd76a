// The head and the cross-entropy of its logits, with their gradient. Only a few rows of logits exist at a
// time.
#pragma once

#include "train/projection.h"
#include "train/row_operations.h"

namespace isotone::training {

struct HeadLoss {
  Projection head;
  int vocabulary = 0;
  Scale scale;  // of the logits

  // The loss of each of the batch's outputs, in nats. Reads the first input, and adds to its gradient, if
  // it has one, and to the correction's.
  std::vector<double> run(Workers& workers, const Batch& batch, const Operands& operands) const;
};

int64_t loss_scratch_bytes(const Batch& batch, int vocabulary, int threads);

}  // namespace isotone::training
