#include "program/shapes.h"

#include <utility>

#include "base/arithmetic.h"
#include "base/fail.h"

namespace isotone {
namespace {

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
    if (op.factor == kNone) return width(op.input);
    expect_runs(op.factor, width(op.input));
    return width(op.factor);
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
    const CacheLayer& layer = program_.cache_layers[op.cache_layer];
    expect_vector(op.sinks, width(op.queries) / layer.head_dim);
    if (layer.window > 0 && (op.window <= 0 || op.window > layer.window)) {
      fail("{}: reads further back than the {} positions that its cache keeps", id_, layer.window);
    }
    return width(op.queries);
  }

  int64_t operator()(const SelectOutputs& op) const {
    expect_token_rows(op.input);
    return width(op.input);
  }

  int64_t operator()(const Scale& op) const { return width(op.input); }

  int64_t operator()(const Cast& op) const {
    if (is_quantised(op.type)) fail("{}: cannot cast to {}; use f32, f16 or bf16", id_, info(op.type).name);
    return width(op.input);
  }

  int64_t operator()(const Slice& op) const {
    const int64_t period = op.period == 0 ? width(op.input) : op.period;
    expect_runs(op.input, period);
    if (checked_add(op.first, op.width, id_) > period) {
      fail("{}: {} columns from {} on lie outside a run of {}", id_, op.width, op.first, period);
    }
    return width(op.input) / period * op.width;
  }

  int64_t operator()(const Convolve& op) const {
    const Matrix& taps = matrix(op.taps);
    if (taps.type() != DType::f32 || taps.rows() < 1)
      fail("{}: {} must hold f32 taps", id_, program_.weights[op.taps].name);
    expect_width(op.input, taps.columns());
    expect_vector(op.bias, taps.columns());
    expect_token_rows(op.input);
    return taps.columns();
  }

  int64_t operator()(const DeltaNet& op) const {
    if (op.key_heads < 1 || op.key_dim < 1 || op.value_heads % op.key_heads != 0) {
      fail("{}: {} value heads cannot share {} key heads of {}", id_, op.value_heads, op.key_heads,
           op.key_dim);
    }
    const int64_t values = checked_multiply(op.value_heads, op.value_dim, id_);
    expect_width(op.input,
                 checked_add(checked_multiply(op.key_heads, int64_t{2} * op.key_dim, id_), values, id_));
    expect_width(op.decay_input, op.value_heads);
    expect_width(op.write_input, op.value_heads);
    expect_vector(op.decay_rates, op.value_heads);
    expect_vector(op.decay_bias, op.value_heads);
    expect_token_rows(op.input);
    return values;
  }

  int64_t operator()(const Experts& op) const {
    const int64_t count = std::ssize(op.experts);
    if (op.routing.active < 1 || op.routing.active > count)
      fail("{}: cannot choose {} of {} experts", id_, op.routing.active, count);
    expect_width(op.router_logits, count);
    expect_vector(op.routing.selection_bias, count);
    expect_vector(op.routing.expert_scales, count);
    const Expert& first = op.experts[0];
    const int64_t hidden = matrix(first.gate).rows();
    const int64_t output = matrix(first.down).rows();
    for (const Expert& expert : op.experts) {
      expect_matrix(expert.gate, matrix(first.gate).type(), hidden, width(op.input));
      expect_matrix(expert.up, matrix(first.up).type(), hidden, width(op.input));
      expect_matrix(expert.down, matrix(first.down).type(), output, hidden);
      expect_vector(expert.gate_bias, hidden);
      expect_vector(expert.up_bias, hidden);
      expect_vector(expert.down_bias, output);
    }
    return output;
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

  void expect_matrix(WeightId weight, DType type, int64_t rows, int64_t columns) const {
    const Matrix& found = matrix(weight);
    if (found.type() == type && found.rows() == rows && found.columns() == columns) return;
    fail("{}: {} is {} [{}, {}], but {} [{}, {}] is needed", id_, program_.weights[weight].name,
         info(found.type()).name, found.rows(), found.columns(), info(type).name, rows, columns);
  }

  void expect_vector(WeightId weight, int64_t length) const {
    if (weight != kNone) expect_matrix(weight, DType::f32, 1, length);
  }

  void expect_token_rows(ValueId value) const {
    if (program_.values[value].rows != Rows::tokens) fail("{}: needs a row for every token", id_);
  }

  const Program& program_;
  std::string_view id_;
};

}  // namespace

int64_t output_width(const Program& program, std::string_view id, const Action& action) {
  return std::visit(OutputWidth(program, id), action);
}

}  // namespace isotone
