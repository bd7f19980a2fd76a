// Causal attention over a batch's own keys and values, in both directions. The backward pass computes
// the probabilities again, so memory grows only with a sequence's length.
#pragma once

#include "program/program.h"
#include "train/batch.h"
#include "train/grid.h"
#include "train/workers.h"

namespace isotone::training {

struct BatchAttention {
  const Attention& op;
  const CacheLayer& layer;
  const float* sinks = nullptr;
  const Batch& batch;
  Grid queries;
  Grid keys;
  Grid values;

  void forward(Workers& workers, const Grid& output) const;
  // Any of the three may be absent.
  void backward(Workers& workers, const Grid& output_gradient, const Gradient& query_gradient,
                const Gradient& key_gradient, const Gradient& value_gradient) const;
};

// The most scratch memory that it takes, on the way back.
int64_t attention_scratch_bytes(const Batch& batch, int query_width, int head_dim, int threads);

}  // namespace isotone::training
