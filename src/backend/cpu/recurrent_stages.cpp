// The stages that carry state from one step of a sequence to the next.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "backend/cpu/stage.h"
#include "base/arithmetic.h"

namespace isotone::cpu {

// The state is the last inputs, oldest first. Those from before position 0 are never read.
Stage make_stage(Machine& machine, const Convolve& op) {
  const Buffer* input = machine.want_floats(op.input);
  const Buffer* output = &machine.buffers[op.output];
  const int width = input->width;
  const int past = static_cast<int>(machine.program.weights[op.taps].matrix.rows()) - 1;
  const int64_t offset = machine.want_state(machine.program.state_layers[op.state_layer].floats);
  machine.want_scratch(width);
  // `index` counts from the sequence's first row in the step, and may be negative.
  const auto source = [=, &machine](const StepSequence& sequence, int index) {
    return index >= 0 ? input->row(sequence.first_row + index)
                      : machine.state(sequence.state) + offset + int64_t{past + index} * width;
  };
  return {.run = [=, &machine] {
    for_each_row(machine, input->rows, [&](int row, int worker) {
      const RowPlace place = machine.places[row];
      float* out = output->place(row, 0, machine.scratch(worker));
      std::fill_n(out, width, 0.0F);
      for (int tap = std::max(0, past - place.position); tap <= past; ++tap) {
        machine.kernels.add_products(machine.weights.vector(op.taps) + int64_t{tap} * width,
                                     source(*place.sequence, row - place.sequence->first_row - past + tap),
                                     width, out);
      }
      if (op.bias != kNone) machine.kernels.add(out, machine.weights.vector(op.bias), width, out);
      machine.kernels.activate(op.activation, out, nullptr, width, out);
      output->commit(row, 0, width, out);
    });
    for (const StepSequence& sequence : machine.step.sequences) {
      const auto store = [&](int32_t slot, int rows) {
        for (int index = 0; index < past; ++index) {
          std::copy_n(source(sequence, rows - past + index), width,
                      machine.state(slot) + offset + int64_t{index} * width);
        }
      };
      int rows = sequence.rows - static_cast<int>(sequence.saved_states.size());
      for (const int32_t slot : sequence.saved_states) store(slot, rows++);
      store(sequence.state, rows);
    }
  }};
}

namespace {

// A task is one value head of one sequence, whose state lies at `offset` in a slot.
void run_head(const Machine& machine, const DeltaNet& op, const StepSequence& sequence, int head,
              int64_t offset, int64_t state_floats, int worker) {
  float* state = machine.state(sequence.state) + offset;
  const Buffer& input = machine.buffers[op.input];
  const Buffer& output = machine.buffers[op.output];
  auto* tokens = reinterpret_cast<DeltaToken*>(machine.scratch(worker));
  for (int i = 0; i < sequence.rows; ++i) {
    // Rounding from double hides the last-bit differences between maths libraries.
    const int row = sequence.first_row + i;
    const double x =
        machine.buffers[op.decay_input].row(row)[head] + machine.weights.vector(op.decay_bias)[head];
    const double softplus = std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
    const double write = machine.buffers[op.write_input].row(row)[head];
    tokens[i] = {
        .decay = static_cast<float>(std::exp(machine.weights.vector(op.decay_rates)[head] * softplus)),
        .write = static_cast<float>(1 / (1 + std::exp(-write)))};
  }
  if (sequence.first_position == 0) std::fill_n(state, state_floats, 0.0F);
  const int key_head =
      op.sharing == DeltaNet::Sharing::tiled ? head % op.key_heads : head / (op.value_heads / op.key_heads);
  int done = 0;
  const auto run_until = [&](int end) {
    const float* first = input.row(sequence.first_row + done);
    machine.kernels.delta_rule({.queries = first + key_head * op.key_dim,
                                .keys = first + (op.key_heads + key_head) * op.key_dim,
                                .values = first + 2 * op.key_heads * op.key_dim + head * op.value_dim,
                                .input_stride = input.width,
                                .output = output.row(sequence.first_row + done) + head * op.value_dim,
                                .output_stride = output.width,
                                .key_dim = op.key_dim,
                                .value_dim = op.value_dim,
                                .tokens = tokens + done,
                                .count = end - done,
                                .state = state});
    done = end;
  };
  run_until(sequence.rows - static_cast<int>(sequence.saved_states.size()));
  for (const int32_t slot : sequence.saved_states) {
    std::copy_n(state, state_floats, machine.state(slot) + offset);
    run_until(done + 1);
  }
}

}  // namespace

Stage make_stage(Machine& machine, const DeltaNet& op) {
  for (const ValueId value : {op.input, op.decay_input, op.write_input, op.output})
    machine.want_floats(value);
  const int64_t head_floats = int64_t{op.key_dim} * round_up(op.value_dim, kDeltaStrip);
  const int64_t offset = machine.want_state(checked_multiply(head_floats, op.value_heads, "recurrent state"));
  machine.want_scratch(machine.options.max_rows * int64_t{sizeof(DeltaToken) / sizeof(float)});
  return {.run = [=, &machine] {
    machine.pool.run(
        static_cast<int>(machine.step.sequences.size()) * op.value_heads, [&](int task, int worker) {
          const StepSequence& sequence = machine.step.sequences[task / op.value_heads];
          const int head = task % op.value_heads;
          run_head(machine, op, sequence, head, offset + head * head_floats, head_floats, worker);
        });
    commit_rows(machine, machine.buffers[op.output]);
  }};
}

}  // namespace isotone::cpu
