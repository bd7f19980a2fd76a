#include "train/loss.h"

#include <cmath>

namespace isotone::training {
namespace {

constexpr int kLogitRows = 96;

}  // namespace

std::vector<double> HeadLoss::run(Workers& workers, const Batch& batch, const Operands& operands) const {
  const Grid& states = operands.inputs[0];
  const Gradient& gradient = operands.input_gradients[0];
  const bool goes_back = gradient || head.correction.is_trained();
  const int run = divide_up(states.rows, divide_up(states.rows, kLogitRows));
  std::vector<double> losses(states.rows);
  for (int first = 0; first < states.rows; first += run) {
    const int count = std::min(run, states.rows - first);
    const Grid logits{workers.logits.get(stride_for(vocabulary) * count), vocabulary, count};
    const Grid hidden{workers.hidden.get(stride_for(head.correction.rank) * count), head.correction.rank,
                      count};
    head.forward(workers, states.slice(first, count), hidden, logits);
    workers.run(count, int64_t{64} * vocabulary, [&](int index, Workers::Memory& memory) {
      float* const row = logits.row(index);
      const int32_t target = batch.outputs[first + index].target;
      // With a cap, the way back needs the capped logits as well as the probabilities.
      float* const capped = scale.soft_cap == 0 ? row : memory.first.get(vocabulary);
      if (scale.factor != 1 || capped != row)
        workers.kernels.scale(row, scale.factor, scale.soft_cap, vocabulary, capped);
      if (capped != row) std::copy_n(capped, vocabulary, row);
      const double logit = row[target];
      const cpu::SoftmaxSum sum = workers.training.softmax(row, vocabulary, nullptr);
      losses[first + index] = sum.highest - logit + std::log(static_cast<double>(sum.total));
      if (!goes_back) return;
      row[target] -= 1;
      if (scale.factor != 1) workers.kernels.scale(row, scale.factor, 0, vocabulary, row);
      for (int i = 0; capped != row && i < vocabulary; ++i)
        row[i] *= soft_cap_slope(capped[i], scale.soft_cap);
    });
    if (!goes_back) continue;
    head.backward(workers, states.slice(first, count), hidden, logits,
                  {gradient.slice(first, count), gradient.is_first});
  }
  return losses;
}

int64_t loss_scratch_bytes(const Batch& batch, int vocabulary, int threads) {
  // The logits, and their gradient once more as 16-bit integers.
  const int64_t rows = std::min<int64_t>(std::ssize(batch.outputs), kLogitRows);
  return byte_size(DType::f32, (rows * 3 / 2 + 1 + threads) * stride_for(vocabulary));
}

}  // namespace isotone::training
