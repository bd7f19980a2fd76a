#include "program/program.h"

#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "base/fail.h"
#include "base/overloaded.h"

namespace isotone {
namespace {

// Checks an operation's operands against each other, and gives the width of its output.
class OutputWidth {
 public:
  OutputWidth(const Program& program, std::string_view id) : program_(program), id_(id) {}

  int64_t operator()(const Embed& op) const { return matrix(op.table).columns(); }

  int64_t operator()(const Norm& op) const {
    const int64_t run = matrix(op.scale).columns();
    expect_runs(op.input, run);
    expect_vector(op.scale, run);
    expect_vector(op.bias, run);
    return width(op.input);
  }

  int64_t operator()(const Matmul& op) const {
    expect_width(op.input, matrix(op.weight).columns());
    expect_vector(op.bias, matrix(op.weight).rows());
    expect_width(op.residual, matrix(op.weight).rows());
    return matrix(op.weight).rows();
  }

  int64_t operator()(const Activate& op) const {
    expect_width(op.factor, width(op.input));
    return width(op.input);
  }

  int64_t operator()(const GatedMatmul& /*op*/) const { fail("{}: only fuse() makes this operation", id_); }

  int64_t operator()(const Add& op) const {
    expect_width(op.right, width(op.left));
    return width(op.left);
  }

  int64_t operator()(const Rope& op) const {
    expect_runs(op.input, op.head_dim);
    expect_token_rows(op.input);
    const size_t rotated = 2 * program_.rotaries.at(op.rotary).frequencies.size();
    if (std::cmp_greater(rotated, op.head_dim)) {
      fail("{}: cannot rotate {} elements of a head of {}", id_, rotated, op.head_dim);
    }
    return width(op.input);
  }

  int64_t operator()(const StoreKv& op) const {
    expect_width(op.keys, kv_width(op.cache_layer));
    expect_width(op.values, kv_width(op.cache_layer));
    expect_token_rows(op.keys);
    return 0;
  }

  int64_t operator()(const Attention& op) const {
    expect_runs(op.queries, kv_width(op.cache_layer));
    expect_token_rows(op.queries);
    return width(op.queries);
  }

  int64_t operator()(const SelectOutputs& op) const {
    expect_token_rows(op.input);
    return width(op.input);
  }

 private:
  const Matrix& matrix(WeightId weight) const { return program_.weights.at(weight).matrix; }
  int64_t width(ValueId value) const { return program_.values.at(value).width; }

  int64_t kv_width(int cache_layer) const {
    const CacheLayer& layer = program_.cache_layers.at(cache_layer);
    return int64_t{layer.kv_heads} * layer.head_dim;
  }

  void expect_width(ValueId value, int64_t expected) const {
    if (value == kNone || width(value) == expected) return;
    fail("{}: {} has width {}, but {} is needed", id_, program_.values[value].name, width(value), expected);
  }

  void expect_runs(ValueId value, int64_t run) const {
    if (run > 0 && width(value) % run == 0) return;
    fail("{}: {} has width {}, which is no multiple of {}", id_, program_.values[value].name, width(value),
         run);
  }

  void expect_vector(WeightId weight, int64_t length) const {
    if (weight == kNone) return;
    const Matrix& found = matrix(weight);
    if (found.type() == DType::f32 && found.rows() == 1 && found.columns() == length) return;
    fail("{}: {} is {} [{}, {}], but f32 [1, {}] is needed", id_, program_.weights[weight].name,
         info(found.type()).name, found.rows(), found.columns(), length);
  }

  void expect_token_rows(ValueId value) const {
    if (program_.values[value].rows != Rows::tokens) fail("{}: needs a row for every token", id_);
  }

  const Program& program_;
  std::string_view id_;
};

}  // namespace

std::string_view role_name(Role role) {
  static constexpr std::array<std::string_view, 8> kNames{"embedding", "position", "head",   "norm",
                                                          "matmul",    "router",   "expert", "convolution"};
  return kNames[static_cast<size_t>(role)];
}

void Rotary::factors(int position, float* cosines, float* sines) const {
  for (size_t i = 0; i < frequencies.size(); ++i) {
    // Rounding from double hides the last-bit differences between maths libraries.
    const double angle = static_cast<float>(position) * frequencies[i];
    cosines[i] = static_cast<float>(std::cos(angle)) * magnitude;
    sines[i] = static_cast<float>(std::sin(angle)) * magnitude;
  }
}

WeightId Program::add_weight(std::string name, Role role, Matrix matrix) {
  weights.push_back({.name = std::move(name), .role = role, .matrix = std::move(matrix)});
  return static_cast<WeightId>(weights.size() - 1);
}

ValueId Program::add(std::string id, Action action) {
  const int64_t width = std::visit(OutputWidth(*this, id), action);
  const std::vector<ValueId> inputs = inputs_of(action);
  Rows rows = inputs.empty() ? Rows::tokens : values[inputs[0]].rows;
  for (const ValueId input : inputs) {
    if (values[input].rows != rows) fail("{}: its inputs have different rows", id);
  }
  if (std::holds_alternative<SelectOutputs>(action)) rows = Rows::outputs;

  std::visit(Overloaded{[](StoreKv&) {},
                        [&](auto& op) {
                          if (width <= 0 || width > std::numeric_limits<int>::max() / 16) {
                            fail("{}: a width of {} is out of range", id, width);
                          }
                          op.output = static_cast<ValueId>(values.size());
                          values.push_back({.name = id, .width = static_cast<int>(width), .rows = rows});
                        }},
             action);
  operations.push_back({.id = std::move(id), .action = action});
  return output_of(action);
}

}  // namespace isotone
