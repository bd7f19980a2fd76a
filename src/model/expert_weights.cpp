#include "model/expert_weights.h"

#include <fmt/format.h>

namespace isotone {
namespace {

// One matrix for each expert. A bias is a column here, so that it splits as its matrix does.
using Stack = std::vector<FoundTensor>;

struct Stacks {
  Stack gate;
  Stack up;
  Stack down;
};

class StackReader {
 public:
  StackReader(Builder& builder, const ExpertsSpec& spec)
      : tensors_(builder.tensors()), spec_(spec), layer_(builder.layer()), width_(builder.spec().width) {}

  Stacks read(TensorKind kind) {
    const int64_t hidden = spec_.width;
    if (is_stored("stacked_gate_up")) {
      Stacks stacks = split(stacked("stacked_gate_up", kind, 2 * hidden, width_));
      stacks.down = stacked("stacked_down", kind, width_, hidden);
      return stacks;
    }
    if (is_stored("stacked_gate") || !tensors_.knows({"expert_gate"})) {
      return {.gate = stacked("stacked_gate", kind, hidden, width_),
              .up = stacked("stacked_up", kind, hidden, width_),
              .down = stacked("stacked_down", kind, width_, hidden)};
    }
    return {.gate = one_by_one("expert_gate", kind, hidden, width_),
            .up = one_by_one("expert_up", kind, hidden, width_),
            .down = one_by_one("expert_down", kind, width_, hidden)};
  }

 private:
  // A family that names only one way of storing gate and up gets the error for that way.
  bool is_stored(std::string_view name) const {
    const Part part{name, layer_};
    return tensors_.has(part, TensorKind::weight) || tensors_.has(part, TensorKind::codes) ||
           (tensors_.knows(part) && !tensors_.knows({"expert_gate"}) && !tensors_.knows({"stacked_gate"}));
  }

  Stack one_by_one(std::string_view name, TensorKind kind, int64_t rows, int64_t columns) {
    Stack stack;
    for (int expert = 0; expert < spec_.count; ++expert) {
      const Part part{name, layer_, expert};
      stack.push_back(kind == TensorKind::bias ? tensors_.vector(part, kind, rows)
                                               : tensors_.matrix(part, rows, columns));
      if (kind == TensorKind::bias) stack.back().matrix = stack.back().matrix.transposed();
    }
    return stack;
  }

  Stack stacked(std::string_view name, TensorKind kind, int64_t rows, int64_t columns) {
    const Part part{name, layer_};
    if (kind == TensorKind::bias) return unstack(tensors_.take(part, kind, {spec_.count, rows}), true);
    if (tensors_.has(part, TensorKind::codes)) {
      return unstack(tensors_.split_mxfp4(part, spec_.count, rows, columns), false);
    }
    const bool transposed = tensors_.is_transposed(part);
    if (transposed) std::swap(rows, columns);
    return unstack(tensors_.take(part, kind, {spec_.count, rows, columns}), transposed);
  }

  Stack unstack(const FoundTensor& all, bool transpose) const {
    const int64_t rows = all.matrix.rows() / spec_.count;
    Stack stack;
    for (int expert = 0; expert < spec_.count; ++expert) {
      const Matrix slice = all.matrix.slice_rows(expert * rows, rows);
      stack.push_back({fmt::format("{}[{}]", all.name, expert), transpose ? slice.transposed() : slice});
    }
    return stack;
  }

  Stacks split(const Stack& both) const {
    Stacks stacks;
    for (const auto& [name, matrix] : both) {
      const int64_t rows = spec_.width;
      stacks.gate.push_back(
          {name + ":gate", spec_.interleaved ? matrix.alternate_rows(0) : matrix.slice_rows(0, rows)});
      stacks.up.push_back(
          {name + ":up", spec_.interleaved ? matrix.alternate_rows(1) : matrix.slice_rows(rows, rows)});
    }
    return stacks;
  }

  TensorFinder& tensors_;
  const ExpertsSpec& spec_;
  int layer_;
  int64_t width_;
};

WeightId add_bias(Builder& builder, const FoundTensor& column) {
  const int64_t length = column.matrix.rows();
  return builder.add_weight(
      Role::expert, {column.name, Matrix::from_floats(1, length, column.matrix.read_floats(0, length))});
}

}  // namespace

std::vector<Expert> add_expert_weights(Builder& builder, const ExpertsSpec& spec) {
  StackReader reader(builder, spec);
  const Stacks weights = reader.read(TensorKind::weight);
  const Stacks biases = spec.bias ? reader.read(TensorKind::bias) : Stacks();
  std::vector<Expert> experts;
  for (int i = 0; i < spec.count; ++i) {
    experts.push_back({.gate = builder.add_matrix("gate", Role::expert, weights.gate[i]),
                       .up = builder.add_matrix("up", Role::expert, weights.up[i]),
                       .down = builder.add_matrix("down", Role::expert, weights.down[i])});
    if (!spec.bias) continue;
    experts[i].gate_bias = add_bias(builder, biases.gate[i]);
    experts[i].up_bias = add_bias(builder, biases.up[i]);
    experts[i].down_bias = add_bias(builder, biases.down[i]);
  }
  return experts;
}

}  // namespace isotone
