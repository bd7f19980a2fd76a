#include "backend/reference/operations.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "program/routing.h"
#include "tensor/codec.h"

namespace isotone::reference {
namespace {

class Interpreter {
 public:
  Interpreter(const Step& step, Workspace& workspace)
      : program_(workspace.program), step_(step), workspace_(workspace), values_(workspace.values) {
    for (const StepSequence& sequence : step.sequences) {
      for (int i = 0; i < sequence.rows; ++i) places_.push_back({sequence.first_position + i, &sequence});
    }
  }

  void run(const Action& action) {
    std::visit([this](const auto& op) { apply(op); }, action);
  }

 private:
  struct Place {
    int position;
    const StepSequence* sequence;
  };

  const Matrix& matrix(WeightId weight) const { return program_.weights[weight].matrix; }

  Row& state(int layer, const Place& place) {
    return workspace_.states.before(layer, *place.sequence, place.position);
  }

  // Empty for kNone.
  Row floats(WeightId weight) const {
    return weight == kNone ? Row() : matrix(weight).read_floats(0, matrix(weight).rows());
  }

  // Calls body(element of `output`, row, column) on a copy of `input`.
  template <class Body>
  void for_each_element(ValueId input, ValueId output, Body body) {
    std::vector<Row> rows = values_[input];
    for (size_t row = 0; row < rows.size(); ++row) {
      for (size_t column = 0; column < rows[row].size(); ++column) body(rows[row][column], row, column);
    }
    values_[output] = std::move(rows);
  }

  std::vector<Row> multiply(const std::vector<Row>& rows, const Matrix& weight) {
    std::vector<Row> products(rows.size(), Row(weight.rows()));
    if (rows.empty()) return products;
    constexpr int64_t kBand = 16;
    workspace_.pool.run(static_cast<int>((weight.rows() + kBand - 1) / kBand), [&](int task, int /*worker*/) {
      const int64_t first = task * kBand;
      const int64_t count = std::min(kBand, weight.rows() - first);
      const Row band = weight.read_floats(first, count);
      for (size_t row = 0; row < rows.size(); ++row) {
        for (int64_t i = 0; i < count; ++i) {
          products[row][first + i] =
              static_cast<float>(dot(rows[row].data(), &band[i * weight.columns()], weight.columns()));
        }
      }
    });
    return products;
  }

  void add_bias(WeightId bias, ValueId value) {
    if (bias == kNone) return;
    const Row terms = matrix(bias).read_floats(0, 1);
    for_each_element(value, value,
                     [&](float& x, size_t, size_t column) { x += terms[column % terms.size()]; });
  }

  void apply(const Embed& op) {
    for (size_t row = 0; row < places_.size(); ++row) {
      const int segment = step_.segments.empty() ? 0 : step_.segments[row];
      const int index = op.index == Embed::Index::token      ? step_.tokens[row]
                        : op.index == Embed::Index::position ? places_[row].position
                                                             : segment;
      const bool is_first = op.output == output_of(program_.operations[0].action);
      const size_t width = is_first ? step_.inputs.size() / places_.size() : 0;
      const std::span<const float> input = step_.inputs.subspan(row * width, width);
      values_[op.output].push_back(input.empty() ? matrix(op.table).read_floats(index, 1)
                                                 : Row(input.begin(), input.end()));
    }
  }

  void apply(const Norm& op) {
    const Row scale = matrix(op.scale).read_floats(0, 1);
    const auto length = static_cast<double>(scale.size());
    values_[op.output] = values_[op.input];
    for (Row& row : values_[op.output]) {
      for (size_t first = 0; first < row.size(); first += scale.size()) {
        const std::span<float> run(&row[first], scale.size());
        double mean = 0;
        double variance = 0;
        if (op.kind == Norm::Kind::layer) {
          for (const float x : run) mean += x / length;
        }
        for (const float x : run) variance += (x - mean) * (x - mean) / length;
        for (size_t i = 0; i < run.size(); ++i) {
          run[i] = static_cast<float>((run[i] - mean) / std::sqrt(variance + op.epsilon) * scale[i]);
        }
      }
    }
    add_bias(op.bias, op.output);
  }

  // With each row's adapters.
  std::vector<Row> project(ValueId input, WeightId weight) {
    std::vector<Row> products = multiply(values_[input], matrix(weight));
    const bool of_outputs = program_.values[input].rows == Rows::outputs;
    for (int row = 0; row < std::ssize(products); ++row) {
      const int token = of_outputs ? step_.output_rows[row] : row;
      for (const StepSequence& sequence : step_.sequences) {
        if (token < sequence.first_row || token >= sequence.first_row + sequence.rows) continue;
        for (const WeightedAdapter& use : sequence.adapters)
          add_low_rank(use.adapter->weights[weight], use.weight, values_[input][row], products[row]);
      }
    }
    return products;
  }

  void apply(const Matmul& op) {
    values_[op.output] = project(op.input, op.weight);
    add_bias(op.bias, op.output);
    if (op.residual != kNone) apply(Add{.left = op.output, .right = op.residual, .output = op.output});
  }

  void apply(const Activate& op) {
    for_each_element(op.factor == kNone ? op.input : op.factor, op.output,
                     [&](float& x, size_t row, size_t column) {
                       const Row& input = values_[op.input][row];
                       const size_t run = program_.values[op.output].width / input.size();
                       x = activate(op.activation, input[column / run]) * (op.factor == kNone ? 1 : x);
                     });
  }

  void apply(const Scale& op) {
    for_each_element(op.input, op.output, [&](float& x, size_t, size_t) {
      x = static_cast<float>(soft_capped(x * op.factor, op.soft_cap));
    });
  }

  void apply(const Cast& op) {
    for_each_element(op.input, op.output, [&](float& x, size_t, size_t) {
      std::byte bytes[sizeof(float)];
      encode(op.type, {&x, 1}, bytes);
      decode(op.type, bytes, {&x, 1});
    });
  }

  void apply(const Slice& op) {
    for (const Row& row : values_[op.input]) {
      Row& kept = values_[op.output].emplace_back();
      for (size_t at = op.first; at < row.size(); at += op.period == 0 ? row.size() : op.period) {
        kept.insert(kept.end(), &row[at], &row[at] + op.width);
      }
    }
  }

  void apply(const GatedMatmul& op) {
    const std::vector<Row> up = project(op.input, op.up);
    values_[op.output] = project(op.input, op.gate);
    for_each_element(op.output, op.output, [&](float& x, size_t row, size_t column) {
      x = activate(op.activation, x) * up[row][column];
    });
  }

  void apply(const Add& op) {
    for_each_element(op.left, op.output,
                     [&](float& x, size_t row, size_t column) { x += values_[op.right][row][column]; });
  }

  void apply(const Rope& op) {
    const Rotary& rotary = program_.rotaries[op.rotary];
    const size_t pairs = rotary.frequencies.size();
    const bool halves = rotary.pairing == Rotary::Pairing::halves;
    Row cosines(pairs);
    Row sines(pairs);
    values_[op.output] = values_[op.input];
    for (size_t row = 0; row < places_.size(); ++row) {
      rotary.factors(places_[row].position, cosines.data(), sines.data());
      Row& heads = values_[op.output][row];
      for (size_t head = 0; head < heads.size(); head += op.head_dim) {
        for (size_t i = 0; i < pairs; ++i) {
          float& x = heads[head + (halves ? i : 2 * i)];
          float& y = heads[head + (halves ? i + pairs : 2 * i + 1)];
          y = std::exchange(x, x * cosines[i] - y * sines[i]) * sines[i] + y * cosines[i];
        }
      }
    }
  }

  void apply(const StoreKv& op) {
    for (size_t row = 0; row < places_.size(); ++row) {
      workspace_.cache.store(op.cache_layer, *places_[row].sequence, places_[row].position, step_.tokens[row],
                             {.keys = values_[op.keys][row], .values = values_[op.values][row]});
    }
  }

  void apply(const Attention& op) {
    const CacheLayer& layer = program_.cache_layers[op.cache_layer];
    const int heads = program_.values[op.output].width / layer.head_dim;
    const Row sinks = floats(op.sinks);
    values_[op.output] = values_[op.queries];
    for (size_t row = 0; row < places_.size(); ++row) {
      const Place& place = places_[row];
      const int end = op.causal ? place.position + 1 : place.sequence->first_position + place.sequence->rows;
      for (int head = 0; head < heads; ++head) {
        const int offset = head / (heads / layer.kv_heads) * layer.head_dim;
        std::vector<const float*> keys;
        std::vector<const float*> values;
        for (int position = 0; position < end; ++position) {
          if (op.window > 0 && std::abs(position - place.position) >= op.window) continue;
          const CacheEntry& entry =
              workspace_.cache.read(op.cache_layer, *place.sequence, position, place.position);
          keys.push_back(&entry.keys.at(offset));
          values.push_back(&entry.values.at(offset));
        }
        attend(op, keys, values, sinks.empty() ? nullptr : &sinks[head],
               std::span(&values_[op.output][row][head * layer.head_dim], layer.head_dim));
      }
    }
  }

  void apply(const Convolve& op) {
    const Row taps = floats(op.taps);
    for (size_t row = 0; row < places_.size(); ++row) {
      values_[op.output].push_back(
          convolve(taps, values_[op.input][row], state(op.state_layer, places_[row])));
    }
    add_bias(op.bias, op.output);
    apply(Activate{.activation = op.activation, .input = op.output, .output = op.output});
  }

  void apply(const DeltaNet& op) {
    const Row rates = floats(op.decay_rates);
    const Row biases = floats(op.decay_bias);
    for (size_t row = 0; row < places_.size(); ++row) {
      Row decays = values_[op.decay_input][row];
      for (int head = 0; head < op.value_heads; ++head) {
        const double x = decays[head] + biases[head];
        decays[head] = static_cast<float>(
            std::exp(rates[head] * (std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))))));
      }
      values_[op.output].push_back(delta_step(op, values_[op.input][row], decays,
                                              values_[op.write_input][row],
                                              state(op.state_layer, places_[row])));
    }
  }

  Row project(const Row& input, WeightId weight, WeightId bias) {
    Row output = multiply({input}, matrix(weight))[0];
    const Row terms = floats(bias);
    for (size_t i = 0; i < terms.size(); ++i) output[i] += terms[i];
    return output;
  }

  void apply(const Experts& op) {
    const Row bias = floats(op.routing.selection_bias);
    const Row scales = floats(op.routing.expert_scales);
    Row scratch(2 * op.experts.size());
    std::vector<ExpertChoice> choices(op.routing.active);
    workspace_.expert_counts[op.output].resize(op.experts.size());
    for (size_t row = 0; row < values_[op.input].size(); ++row) {
      route(op.routing, values_[op.router_logits][row], bias.empty() ? nullptr : bias.data(),
            scales.empty() ? nullptr : scales.data(), scratch.data(), choices.data());
      Row& sum = values_[op.output].emplace_back(program_.values[op.output].width);
      for (const ExpertChoice& choice : choices) {
        const Expert& expert = op.experts[choice.expert];
        ++workspace_.expert_counts[op.output][choice.expert];
        Row hidden = project(values_[op.input][row], expert.gate, expert.gate_bias);
        const Row up = project(values_[op.input][row], expert.up, expert.up_bias);
        for (size_t i = 0; i < hidden.size(); ++i) hidden[i] = gate(op, hidden[i], up[i]);
        const Row output = project(hidden, expert.down, expert.down_bias);
        for (size_t i = 0; i < sum.size(); ++i) sum[i] += choice.weight * output[i];
      }
    }
  }

  void apply(const SelectOutputs& op) {
    for (const int32_t row : step_.output_rows) values_[op.output].push_back(values_[op.input][row]);
  }

  const Program& program_;
  const Step& step_;
  Workspace& workspace_;
  std::vector<std::vector<Row>>& values_;
  std::vector<Place> places_;  // by row
};

}  // namespace

void run_operation(const Action& action, const Step& step, Workspace& workspace) {
  Interpreter(step, workspace).run(action);
}

}  // namespace isotone::reference
