// The stages that take each row by itself.
#include <algorithm>
#include <cstring>

#include "backend/cpu/stage.h"
#include "tensor/codec.h"

namespace isotone::cpu {
namespace {

// A stage in which compute(row, out, worker) writes one row of `value`.
template <class Compute>
Stage row_stage(Machine& machine, ValueId value, Compute compute) {
  const Buffer& output = machine.buffers[value];
  machine.want_scratch(output.width);
  return {.run = [&machine, &output, compute] {
    for_each_row(machine, output.rows, [&](int row, int worker) {
      float* out = output.place(row, 0, machine.scratch(worker));
      compute(row, out, worker);
      output.commit(row, 0, output.width, out);
    });
  }};
}

}  // namespace

Stage make_stage(Machine& machine, const Embed& op) {
  const bool is_first = op.output == output_of(machine.program.operations[0].action);
  Stage stage = row_stage(machine, op.output, [&machine, op, is_first](int row, float* out, int worker) {
    const Step& step = machine.step;
    if (const size_t width = step.inputs.size() / step.tokens.size(); is_first && width > 0) {
      std::copy_n(&step.inputs[row * width], width, out);
      return;
    }
    const int segment = step.segments.empty() ? 0 : step.segments[row];
    const int index = op.index == Embed::Index::token      ? step.tokens[row]
                      : op.index == Embed::Index::position ? machine.places[row].position
                                                           : segment;
    machine.weights.read_row(op.table, index, out, worker);
  });
  stage.detail = info(machine.program.weights[op.table].matrix.type()).name;
  return stage;
}

Stage make_stage(Machine& machine, const Norm& op) {
  const Buffer* input = machine.want_floats(op.input);
  const auto run = static_cast<int>(machine.program.weights[op.scale].matrix.columns());
  return row_stage(machine, op.output, [&machine, input, run, op](int row, float* out, int /*worker*/) {
    for (int first = 0; first < input->width; first += run) {
      machine.kernels.normalise(op, input->row(row) + first, machine.weights.vector(op.scale),
                                machine.weights.vector(op.bias), run, out + first);
    }
  });
}

Stage make_stage(Machine& machine, const Activate& op) {
  const Buffer* input = machine.want_floats(op.input);
  const Buffer* factor = machine.want_floats(op.factor);
  if (factor != nullptr && input->width < factor->width) {
    return row_stage(machine, op.output, [&machine, input, factor, op](int row, float* out, int /*worker*/) {
      const int run = factor->width / input->width;
      for (int i = 0, first = 0; i < input->width; ++i, first += run) {
        float gate = 0;
        machine.kernels.activate(op.activation, input->row(row) + i, nullptr, 1, &gate);
        machine.kernels.scale(factor->row(row) + first, gate, 0, run, out + first);
      }
    });
  }
  return row_stage(machine, op.output, [&machine, input, factor, op](int row, float* out, int /*worker*/) {
    machine.kernels.activate(op.activation, input->row(row), factor == nullptr ? nullptr : factor->row(row),
                             input->width, out);
  });
}

Stage make_stage(Machine& machine, const Add& op) {
  const Buffer* left = machine.want_floats(op.left);
  const Buffer* right = machine.want_floats(op.right);
  return row_stage(machine, op.output, [&machine, left, right](int row, float* out, int /*worker*/) {
    machine.kernels.add(left->row(row), right->row(row), left->width, out);
  });
}

Stage make_stage(Machine& machine, const Scale& op) {
  const Buffer* input = machine.want_floats(op.input);
  return row_stage(machine, op.output, [&machine, input, op](int row, float* out, int /*worker*/) {
    machine.kernels.scale(input->row(row), op.factor, op.soft_cap, input->width, out);
  });
}

Stage make_stage(Machine& machine, const Cast& op) {
  const Buffer* input = machine.want_floats(op.input);
  return row_stage(machine, op.output, [input, op](int row, float* out, int /*worker*/) {
    for (int first = 0; first < input->width; first += kChunk) {
      std::byte bytes[kChunk * sizeof(float)];
      const size_t count = std::min(kChunk, input->width - first);
      encode(op.type, {input->row(row) + first, count}, bytes);
      decode(op.type, bytes, {out + first, count});
    }
  });
}

Stage make_stage(Machine& machine, const Slice& op) {
  const Buffer* input = machine.want_floats(op.input);
  return row_stage(machine, op.output, [input, op](int row, float* out, int /*worker*/) {
    for (int at = op.first; at < input->width; at += op.period == 0 ? input->width : op.period) {
      out = std::copy_n(input->row(row) + at, op.width, out);
    }
  });
}

Stage make_stage(Machine& machine, const SelectOutputs& op) {
  const Buffer* input = machine.want_floats(op.input);
  return row_stage(machine, op.output, [&machine, input](int row, float* out, int /*worker*/) {
    std::copy_n(input->row(machine.step.output_rows[row]), input->width, out);
  });
}

Stage make_stage(Machine& machine, const Rope& op) {
  const Buffer* input = machine.want_floats(op.input);
  const Rotary& rotary = machine.program.rotaries[op.rotary];
  const auto pairs = static_cast<int>(rotary.frequencies.size());
  const bool adjacent = rotary.pairing == Rotary::Pairing::adjacent;
  return row_stage(
      machine, op.output, [&machine, input, op, pairs, adjacent](int row, float* out, int /*worker*/) {
        const float* factors = machine.rotations[op.rotary].data() + row * 4 * pairs;
        machine.kernels.rotate(
            {.cosines = factors, .sines = factors + 2 * pairs, .pairs = pairs, .adjacent = adjacent},
            input->row(row), input->width / op.head_dim, op.head_dim, out);
      });
}

void prepare_rotations(Machine& machine) {
  for (size_t index = 0; index < machine.rotations.size(); ++index) {
    const Rotary& rotary = machine.program.rotaries[index];
    const auto pairs = static_cast<int>(rotary.frequencies.size());
    const bool adjacent = rotary.pairing == Rotary::Pairing::adjacent;
    for_each_row(machine, static_cast<int>(machine.places.size()), [&](int row, int worker) {
      float* by_pair = machine.scratch(worker);
      rotary.factors(machine.places[row].position, by_pair, by_pair + pairs);
      float* cosines = machine.rotations[index].data() + row * 4 * pairs;
      float* sines = cosines + 2 * pairs;
      for (int i = 0; i < pairs; ++i) {
        const int first = adjacent ? 2 * i : i;
        const int second = adjacent ? first + 1 : first + pairs;
        cosines[first] = cosines[second] = by_pair[i];
        sines[first] = -by_pair[pairs + i];
        sines[second] = by_pair[pairs + i];
      }
    });
  }
}

Stage make_stage(Machine& machine, const StoreKv& op) {
  if (machine.cache.kind(op.cache_layer) != KvStore::Kind::floats) return make_coded_store_stage(machine, op);
  const Buffer* keys = machine.want_floats(op.keys);
  const Buffer* values = machine.want_floats(op.values);
  const CacheLayer layer = machine.program.cache_layers[op.cache_layer];
  const auto run = [&machine, keys, values, layer, op] {
    for_each_row(machine, keys->rows, [&](int row, int /*worker*/) {
      const RowPlace place = machine.places[row];
      const int32_t block =
          machine.cache.blocks(op.cache_layer, *place.sequence)[place.position / kBlockPositions];
      for (int head = 0; head < layer.kv_heads; ++head) {
        const int first = head * layer.head_dim;
        if (!machine.kernels.store_head(machine.cache.head(op.cache_layer, head), block,
                                        place.position % kBlockPositions, keys->row(row) + first,
                                        values->row(row) + first)) {
          fail_cache_overflow(op.cache_layer);
        }
      }
    });
  };
  return {.run = run, .detail = std::string(info(machine.options.kv_type).name)};
}

}  // namespace isotone::cpu
