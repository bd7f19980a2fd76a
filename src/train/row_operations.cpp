#include "train/row_operations.h"

#include "base/overloaded.h"
#include "tensor/codec.h"

namespace isotone::training {
namespace {

// Laid out as cpu::Rotation wants them.
std::vector<float> tabulate(const Rotary& rotary, int positions) {
  const size_t pairs = rotary.frequencies.size();
  const bool adjacent = rotary.pairing == Rotary::Pairing::adjacent;
  std::vector<float> table(6 * pairs * positions);
  std::vector<float> by_pair(2 * pairs);
  for (int position = 0; position < positions; ++position) {
    rotary.factors(position, by_pair.data(), by_pair.data() + pairs);
    float* const cosines = table.data() + 6 * pairs * position;
    float* const sines = cosines + 2 * pairs;
    float* const negated = sines + 2 * pairs;
    for (size_t i = 0; i < pairs; ++i) {
      const size_t first = adjacent ? 2 * i : i;
      const size_t second = adjacent ? first + 1 : first + pairs;
      cosines[first] = cosines[second] = by_pair[i];
      sines[second] = negated[first] = by_pair[pairs + i];
      sines[first] = negated[second] = -by_pair[pairs + i];
    }
  }
  return table;
}

void round_to(DType type, const float* input, int count, float* output) {
  for (int i = 0; i < count; ++i) {
    std::byte bytes[sizeof(float)];
    encode(type, {input + i, 1}, bytes);
    decode(type, bytes, {output + i, 1});
  }
}

}  // namespace

RowOperations::RowOperations(Workers& workers, const Program& program,
                             const std::vector<std::vector<float>>& vectors, const Batch& batch,
                             bool releases)
    : workers_(workers), program_(program), vectors_(vectors), batch_(batch), releases_(releases) {
  const int positions = *std::max_element(batch.positions.begin(), batch.positions.end()) + 1;
  for (const Rotary& rotary : program.rotaries) rotations_.push_back(tabulate(rotary, positions));
}

void RowOperations::forward(const Action& action, const Operands& operands) const {
  workers_.run_rows(operands.output.rows, operands.output.width,
                    [&](int row, Memory&) { forward_row(action, operands, row); });
}

void RowOperations::backward(const Action& action, const Operands& operands) const {
  Operands opened = operands;
  if (Gradient& gradient = opened.input_gradients[0]; std::holds_alternative<SelectOutputs>(action)) {
    workers_.run_rows(gradient.rows, gradient.width, [&](int row, Memory&) { gradient.open(row); });
    gradient.is_first = false;
  }
  workers_.run_rows(operands.output_gradient.rows, operands.output_gradient.width,
                    [&](int row, Memory& memory) { backward_row(action, opened, row, memory); });
}

void RowOperations::rotate(const Rope& op, int row, bool back, const Grid& input, float* output) const {
  const Rotary& rotary = program_.rotaries[op.rotary];
  const auto pairs = static_cast<int>(rotary.frequencies.size());
  const float* cosines = rotations_[op.rotary].data() + int64_t{6} * pairs * batch_.positions[row];
  workers_.kernels.rotate({.cosines = cosines,
                           .sines = cosines + (back ? 4 : 2) * pairs,
                           .pairs = pairs,
                           .adjacent = rotary.pairing == Rotary::Pairing::adjacent},
                          input.row(row), input.width / op.head_dim, op.head_dim, output);
}

void RowOperations::forward_row(const Action& action, const Operands& operands, int row) const {
  const cpu::KernelSet& kernels = workers_.kernels;
  const Grid& input = operands.inputs[0];
  const Grid& second = operands.inputs[1];
  const int width = operands.output.width;
  float* out = operands.output.row(row);
  std::visit(
      Overloaded{[&](const Embed& op) {
                   const int index = op.index == Embed::Index::token      ? batch_.tokens[row]
                                     : op.index == Embed::Index::position ? batch_.positions[row]
                                                                          : 0;
                   const Matrix& table = program_.weights[op.table].matrix;
                   std::copy_n(table.read_floats(index, 1).begin(), width, out);
                   if (releases_) table.release(index, 1);
                 },
                 [&](const Norm& op) {
                   const auto run = static_cast<int>(vectors_[op.scale].size());
                   for (int first = 0; first < width; first += run) {
                     kernels.normalise(op, input.row(row) + first, vectors_[op.scale].data(),
                                       op.bias == kNone ? nullptr : vectors_[op.bias].data(), run,
                                       out + first);
                   }
                 },
                 [&](const Activate& op) {
                   if (input.width == width) {
                     return kernels.activate(op.activation, input.row(row),
                                             second ? second.row(row) : nullptr, width, out);
                   }
                   for (int i = 0, run = width / input.width; i < input.width; ++i) {
                     float gate = 0;
                     kernels.activate(op.activation, input.row(row) + i, nullptr, 1, &gate);
                     kernels.scale(second.row(row) + i * run, gate, 0, run, out + i * run);
                   }
                 },
                 [&](const Add&) { kernels.add(input.row(row), second.row(row), width, out); },
                 [&](const Scale& op) { kernels.scale(input.row(row), op.factor, op.soft_cap, width, out); },
                 [&](const Cast& op) { round_to(op.type, input.row(row), width, out); },
                 [&](const Slice& op) {
                   for (int at = op.first; at < input.width; at += op.period == 0 ? input.width : op.period) {
                     out = std::copy_n(input.row(row) + at, op.width, out);
                   }
                 },
                 [&](const Rope& op) { rotate(op, row, /*back=*/false, input, out); },
                 [&](const SelectOutputs&) { std::copy_n(input.row(batch_.outputs[row].row), width, out); },
                 [](const auto&) {}},
      action);
}

void RowOperations::activate_backward(const Activate& op, const Operands& operands, int row,
                                      float* scratch) const {
  const cpu::KernelSet& kernels = workers_.kernels;
  const float* input = operands.inputs[0].row(row);
  const float* factor = op.factor == kNone ? nullptr : operands.inputs[1].row(row);
  const float* gradient = operands.output_gradient.row(row);
  const int width = operands.inputs[0].width;
  const int run = operands.output_gradient.width / width;
  if (const Gradient& sums = operands.input_gradients[0]) {
    for (int i = 0; run > 1 && i < width; ++i) {
      scratch[i] = 0;
      for (int at = i * run; at < (i + 1) * run; ++at) scratch[i] += gradient[at] * factor[at];
    }
    workers_.training.activation_gradient(op.activation, input, run > 1 ? nullptr : factor,
                                          run > 1 ? scratch : gradient, width, sums.open(row));
  }
  if (!operands.input_gradients[1]) return;
  float* const sums = operands.input_gradients[1].open(row);
  kernels.activate(op.activation, input, nullptr, width, scratch);
  if (run == 1) return kernels.add_products(scratch, gradient, width, sums);
  for (int i = 0; i < width; ++i) kernels.add_scaled(gradient + i * run, scratch[i], run, sums + i * run);
}

void RowOperations::backward_row(const Action& action, const Operands& operands, int row,
                                 Memory& memory) const {
  const cpu::KernelSet& kernels = workers_.kernels;
  const float* gradient = operands.output_gradient.row(row);
  const int width = operands.output_gradient.width;
  const Gradient& first = operands.input_gradients[0];
  float* const scratch = memory.first.get(width);
  const auto add_to = [&](const Gradient& sums, int index, const float* values) {
    if (sums && sums.is_first) std::copy_n(values, width, sums.row(index));
    if (sums && !sums.is_first) kernels.add(sums.row(index), values, width, sums.row(index));
  };
  std::visit(Overloaded{[&](const Norm& op) {
                          const auto run = static_cast<int>(vectors_[op.scale].size());
                          float* const sums = first.open(row);
                          for (int at = 0; at < width; at += run) {
                            workers_.training.norm_gradient(op, operands.inputs[0].row(row) + at,
                                                            vectors_[op.scale].data(), gradient + at, run,
                                                            sums + at);
                          }
                        },
                        [&](const Activate& op) { activate_backward(op, operands, row, scratch); },
                        [&](const Add&) {
                          add_to(first, row, gradient);
                          add_to(operands.input_gradients[1], row, gradient);
                        },
                        [&](const Scale& op) {
                          kernels.scale(gradient, op.factor, 0, width, scratch);
                          for (int i = 0; op.soft_cap != 0 && i < width; ++i) {
                            scratch[i] *= soft_cap_slope(operands.output.row(row)[i], op.soft_cap);
                          }
                          add_to(first, row, scratch);
                        },
                        // Rounding has no slope of its own, so the gradient passes through.
                        [&](const Cast&) { add_to(first, row, gradient); },
                        [&](const Slice& op) {
                          float* const sums = first.open(row);
                          for (int at = op.first; at < first.width;
                               at += op.period == 0 ? first.width : op.period) {
                            kernels.add(sums + at, gradient, op.width, sums + at);
                            gradient += op.width;
                          }
                        },
                        [&](const Rope& op) {
                          rotate(op, row, /*back=*/true, operands.output_gradient, scratch);
                          add_to(first, row, scratch);
                        },
                        [&](const SelectOutputs&) { add_to(first, batch_.outputs[row].row, gradient); },
                        [](const auto&) {}},
             action);
}

}  // namespace isotone::training
