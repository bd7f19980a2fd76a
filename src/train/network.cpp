#include "train/network.h"

#include <utility>

#include "train/attention.h"
#include "train/loss.h"

namespace isotone::training {
namespace {

// Each worker packs this many rows of a weight at a time, and makes tiles of them.
constexpr int64_t kPackedRows = 64;
constexpr int64_t kTileBytes = 256 << 10;
// The most that touching one byte of a file makes resident.
constexpr int64_t kFaultBytes = 2 << 20;

}  // namespace

Network::Network(const Program& program, Workers& workers, NetworkOptions options)
    : program_(program),
      workers_(workers),
      options_(std::move(options)),
      head_(check_trainable(program)),
      vectors_(program.weights.size()) {
  int64_t largest = 0;
  int64_t longest_row = 0;
  for (const Operation& operation : program.operations) {
    const auto* product = std::get_if<Matmul>(&operation.action);
    for (const WeightId weight : weights_of(operation.action)) {
      const Matrix& matrix = program.weights[weight].matrix;
      if (product != nullptr && weight == product->weight) {
        const auto [entry, is_new] = matrices_.try_emplace(weight, matrix);
        if (is_new) fixed_bytes_ += entry->second.bytes();
        largest = std::max(largest, matrix.bytes());
        longest_row = std::max(longest_row, matrix.row_bytes());
      } else if (!std::holds_alternative<Embed>(operation.action)) {
        vectors_[weight] = matrix.read_floats(0, 1);
        fixed_bytes_ += matrix.row_bytes();
      }
      if (options_.releases) matrix.release(0, 1);
    }
  }
  fixed_bytes_ += largest + 2 * kFaultBytes + workers.size() * (2 * kPackedRows * longest_row + kTileBytes);
}

std::vector<Loss> Network::run(std::span<const TokenSequence> sequences, const Corrections& corrections) {
  std::vector<Loss> losses(sequences.size());
  for (size_t done = 0; done < sequences.size();) {
    const Batch batch = take_batch(sequences.subspan(done));
    const std::vector<double> by_output = run_pass(batch, corrections);
    for (size_t i = 0; i < by_output.size(); ++i) {
      Loss& loss = losses[done + batch.outputs[i].strand];
      loss.total += by_output[i];
      ++loss.tokens;
    }
    done += batch.strands.size();
    rows_computed_ += batch.rows();
  }
  return losses;
}

const Tape& Network::tape_for(const Corrections& corrections, bool recompute) {
  std::vector<int> key;
  for (const Correction& correction : corrections)
    key.push_back(correction.is_trained() ? -correction.rank : correction.rank);
  if (key != tape_key_) tapes_ = {};
  tape_key_ = std::move(key);
  std::optional<Tape>& tape = tapes_[recompute ? 1 : 0];
  if (!tape) tape = make_tape(program_, corrections, recompute);
  return *tape;
}

const Tape& Network::make_room(const Batch& batch, const Corrections& corrections) {
  const Tape& plain = tape_for(corrections, /*recompute=*/false);
  try {
    if (byte_size(DType::f32, plain.floats * batch.rows()) <= options_.recompute_above) {
      reserve(batch, plain, corrections);
      return plain;
    }
  } catch (const Error&) {
    // The budget may still have room for the slower way, whose arena is smaller.
    arena_ = Pages();
  }
  const Tape& lean = tape_for(corrections, /*recompute=*/true);
  reserve(batch, lean, corrections);
  return lean;
}

void Network::reserve(const Batch& batch, const Tape& tape, const Corrections& corrections) {
  int64_t attention = 0;
  int64_t operand = 0;
  int64_t factors = 0;
  for (int index = 0; index <= head_; ++index) {
    const Action& action = program_.operations[index].action;
    if (const auto* op = std::get_if<Attention>(&action); op != nullptr) {
      attention = std::max(attention, attention_scratch_bytes(batch, program_.values[op->output].width,
                                                              program_.cache_layers[op->cache_layer].head_dim,
                                                              workers_.size()));
    } else if (const auto* product = std::get_if<Matmul>(&action)) {
      const Matrix& matrix = program_.weights[product->weight].matrix;
      const int64_t widths = matrix.columns() + (index == head_ ? 0 : matrix.rows());
      const int64_t rank = corrections[product->weight].rank;
      operand = std::max(operand, batch.rows() * round_up<int64_t>(widths, 2 * cpu::kPairStretch));
      factors =
          std::max(factors, rank * (matrix.rows() + matrix.columns()) + 2 * stride_for(rank) * batch.rows());
    }
  }
  const int64_t scratch = std::max(
      scratch_bytes_, attention + byte_size(DType::f32, operand + factors) +
                          loss_scratch_bytes(batch, program_.values[program_.result].width, workers_.size()));
  // Growing in steps saves claiming fresh memory for every slightly longer batch.
  constexpr int kRowStep = 32;
  const int64_t needed = byte_size(DType::f32, tape.floats * batch.rows());
  const bool grows = std::cmp_greater(needed, arena_.size());
  const int64_t arena =
      grows ? needed / batch.rows() * round_up(batch.rows(), kRowStep) : static_cast<int64_t>(arena_.size());
  if (const int64_t total = fixed_bytes_ + scratch + arena; total > reserved_bytes_) {
    if (options_.reserve) options_.reserve(total);
    reserved_bytes_ = total;
  }
  scratch_bytes_ = scratch;
  if (!grows) return;
  arena_ = Pages();
  arena_ = Pages(arena, "the trainer's activations");
}

Operands Network::locate(const Tape& tape, const Instruction& instruction, const Batch& batch) const {
  const auto grid = [&](BufferId id) -> Grid {
    if (id == kNone) return {};
    const Tape::Buffer& buffer = tape.buffers[id];
    return {reinterpret_cast<float*>(arena_.data()) + buffer.offset * batch.rows(), buffer.width,
            buffer.rows == Rows::tokens ? batch.rows() : static_cast<int>(batch.outputs.size())};
  };
  Operands operands{.output = grid(instruction.output),
                    .output_gradient = grid(instruction.output_gradient),
                    .hidden = grid(instruction.hidden)};
  for (size_t i = 0; i < instruction.inputs.size(); ++i) {
    operands.inputs[i] = grid(instruction.inputs[i].value);
    operands.input_gradients[i] = {grid(instruction.inputs[i].gradient), instruction.inputs[i].is_first};
  }
  return operands;
}

Projection Network::projection_of(const Operation& operation, const Corrections& corrections) {
  const auto& op = std::get<Matmul>(operation.action);
  return {.weight = matrices_.at(op.weight),
          .bias = vector(op.bias),
          .correction = corrections[op.weight],
          .exact = operation.f32_activations.value_or(options_.exact)};
}

std::vector<double> Network::run_pass(const Batch& batch, const Corrections& corrections) {
  const Tape& tape = make_room(batch, corrections);
  const RowOperations rows(workers_, program_, vectors_, batch, options_.releases);
  std::vector<double> losses;
  for (const Instruction& instruction : tape.instructions) {
    const Operation& operation = program_.operations[instruction.operation];
    const Operands at = locate(tape, instruction, batch);
    const bool forward = instruction.kind == Instruction::Kind::forward;
    if (instruction.kind == Instruction::Kind::loss) {
      const auto* scale = std::get_if<Scale>(&program_.operations.back().action);
      losses = HeadLoss{projection_of(operation, corrections), program_.values[program_.result].width,
                        scale == nullptr ? Scale() : *scale}
                   .run(workers_, batch, at);
    } else if (std::holds_alternative<Matmul>(operation.action)) {
      const Projection projection = projection_of(operation, corrections);
      forward
          ? projection.forward(workers_, at.inputs[0], at.hidden, at.output)
          : projection.backward(workers_, at.inputs[0], at.hidden, at.output_gradient, at.input_gradients[0]);
    } else if (const auto* op = std::get_if<Attention>(&operation.action)) {
      const BatchAttention attention{*op,
                                     program_.cache_layers[op->cache_layer],
                                     vector(op->sinks),
                                     batch,
                                     at.inputs[0],
                                     at.inputs[1],
                                     at.inputs[2]};
      forward ? attention.forward(workers_, at.output)
              : attention.backward(workers_, at.output_gradient, at.input_gradients[0], at.input_gradients[1],
                                   at.input_gradients[2]);
    } else {
      forward ? rows.forward(operation.action, at) : rows.backward(operation.action, at);
    }
    if (const auto* product = std::get_if<Matmul>(&operation.action);
        product != nullptr && options_.releases) {
      matrices_.at(product->weight).release();
    }
  }
  return losses;
}

}  // namespace isotone::training
