#include "model/lower.h"

#include <algorithm>
#include <array>
#include <span>

#include "base/fail.h"
#include "model/rotary.h"
#include "model/vocabulary_tables.h"

namespace isotone {
namespace {

// A matrix product's part and the width of its output.
struct Projection {
  std::string_view part;
  int64_t width = 0;
};

class Lowering {
 public:
  Lowering(const ModelSpec& spec, TensorFinder& tensors, const Quantizer& quantizer)
      : spec_(spec), tensors_(tensors), quantizer_(quantizer) {}

  Program run() && {
    const VocabularyTables tables = find_vocabulary_tables(spec_, tensors_);
    const WeightId embedding =
        add_matrix(tables.head ? "embedding" : "head", Role::embedding, tables.embedding);
    ValueId state = add("embedding", Embed{.table = embedding});
    if (spec_.learned_positions) state = add_positions(state);

    for (layer_ = 0; layer_ < std::ssize(spec_.layers); ++layer_) {
      prefix_ = fmt::format("layer.{}.", layer_);
      state = attention_block(spec_.layers[layer_].attention, state);
      state = feed_forward_block(spec_.layers[layer_].feed_forward, state);
    }
    layer_ = 0;
    prefix_.clear();

    state = norm("final_norm", state, spec_.width);
    const WeightId head = tables.head ? add_matrix("head", Role::head, *tables.head) : embedding;
    program_.result = add("head", Matmul{.input = state, .weight = head});
    return std::move(program_);
  }

 private:
  ValueId add_positions(ValueId state) {
    const FoundTensor table = tensors_.matrix({"position"}, spec_.context_length, spec_.width);
    const ValueId positions = add("position", Embed{.table = add_matrix("position", Role::position, table),
                                                    .index = Embed::Index::position});
    return add("add_position", Add{.left = state, .right = positions});
  }

  ValueId attention_block(const AttentionSpec& attention, ValueId state) {
    const int64_t query_width = int64_t{attention.heads} * attention.head_dim;
    const int64_t kv_width = int64_t{attention.kv_heads} * attention.head_dim;
    const std::array<Projection, 3> projections{
        {{"query", query_width}, {"key", kv_width}, {"value", kv_width}}};
    const std::vector<ValueId> projected = project_each(
        "query_key_value", projections, norm("attention_norm", state, spec_.width), attention.input_bias);
    ValueId queries = projected[0];
    ValueId keys = projected[1];
    if (attention.query_key_norm) {
      queries = norm("query_norm", queries, attention.head_dim);
      keys = norm("key_norm", keys, attention.head_dim);
    }
    if (attention.rotary) {
      const int rotary = add_rotary(*attention.rotary);
      queries = add("query_rope", Rope{.input = queries, .head_dim = attention.head_dim, .rotary = rotary});
      keys = add("key_rope", Rope{.input = keys, .head_dim = attention.head_dim, .rotary = rotary});
    }

    const auto cache_layer = static_cast<int>(program_.cache_layers.size());
    program_.cache_layers.push_back({.kv_heads = attention.kv_heads, .head_dim = attention.head_dim});
    add("store_kv", StoreKv{.cache_layer = cache_layer, .keys = keys, .values = projected[2]});
    ValueId mixed = add("attention", Attention{.cache_layer = cache_layer,
                                               .queries = queries,
                                               .scale = attention.scale,
                                               .window = attention.window});
    if (layer_ + 1 == std::ssize(spec_.layers)) {
      state = add("select_residual", SelectOutputs{.input = state});
      mixed = add("select_attention", SelectOutputs{.input = mixed});
    }
    const ValueId output = project({"attention_output", spec_.width}, mixed, attention.output_bias);
    return add("attention_residual", Add{.left = output, .right = state});
  }

  ValueId feed_forward_block(const FeedForwardSpec& dense, ValueId state) {
    const ValueId input = norm("feed_forward_norm", state, spec_.width);
    Activate activate{.activation = dense.activation};
    if (dense.gated) {
      activate.input = project({"gate", dense.width}, input, dense.bias);
      activate.factor = project({"up", dense.width}, input, dense.bias);
    } else {
      activate.input = project({"up", dense.width}, input, dense.bias);
    }
    const ValueId output = project({"down", spec_.width}, add("activation", activate), dense.bias);
    return add("feed_forward_residual", Add{.left = output, .right = state});
  }

  ValueId norm(std::string_view part, ValueId input, int64_t run) {
    Norm norm{.kind = spec_.norm.kind, .input = input, .epsilon = spec_.norm.epsilon};
    norm.scale = add_weight(Role::norm, tensors_.vector({part, layer_}, TensorKind::weight, run));
    if (norm.kind == Norm::Kind::layer) {
      norm.bias = add_weight(Role::norm, tensors_.vector({part, layer_}, TensorKind::bias, run));
    }
    return add(part, norm);
  }

  // Where the file decides, its first layer does, so that a bias lost from one layer is noticed.
  bool has_bias(std::string_view part, Presence bias) const {
    return bias == Presence::as_stored ? tensors_.has({part, 0}, TensorKind::bias) : bias == Presence::yes;
  }

  ValueId project(Projection projection, ValueId input, Presence bias) {
    const Part part{projection.part, layer_};
    const FoundTensor weight = tensors_.matrix(part, projection.width, program_.values[input].width);
    Matmul matmul{.input = input, .weight = add_matrix(part.name, Role::matmul, weight)};
    if (has_bias(part.name, bias)) {
      matmul.bias = add_weight(Role::matmul, tensors_.vector(part, TensorKind::bias, projection.width));
    }
    return add(part.name, matmul);
  }

  // Several projections of one input, stored either apart or one above the other as `fused_part`.
  std::vector<ValueId> project_each(std::string_view fused_part, std::span<const Projection> projections,
                                    ValueId input, Presence bias) {
    std::vector<ValueId> outputs;
    const Part fused{fused_part, layer_};
    if (tensors_.knows({projections[0].part}) && !tensors_.has(fused, TensorKind::weight)) {
      for (const Projection& projection : projections) outputs.push_back(project(projection, input, bias));
      return outputs;
    }

    int64_t total = 0;
    for (const Projection& projection : projections) total += projection.width;
    const FoundTensor weights = tensors_.matrix(fused, total, program_.values[input].width);
    std::optional<FoundTensor> biases;
    if (has_bias(fused_part, bias)) biases = tensors_.vector(fused, TensorKind::bias, total);
    int64_t first = 0;
    for (const auto& [part, width] : projections) {
      const FoundTensor weight{fmt::format("{}:{}", weights.name, part),
                               weights.matrix.slice_rows(first, width)};
      Matmul matmul{.input = input, .weight = add_matrix(part, Role::matmul, weight)};
      if (biases) {
        const std::vector<float> terms = biases->matrix.read_floats(0, 1);
        matmul.bias =
            add_weight(Role::matmul, {fmt::format("{}:{}", biases->name, part),
                                      Matrix::from_floats(1, width, std::span(terms).subspan(first, width))});
      }
      outputs.push_back(add(part, matmul));
      first += width;
    }
    return outputs;
  }

  int add_rotary(const RotarySpec& spec) {
    Rotary rotary = make_rotary(spec);
    if (const Part part{"rope_divisors"}; tensors_.has(part, TensorKind::weight)) {
      const std::vector<float> divisors = tensors_.positive_numbers(part, std::ssize(rotary.frequencies));
      for (size_t pair = 0; pair < divisors.size(); ++pair) rotary.frequencies[pair] /= divisors[pair];
    }
    std::vector<Rotary>& rotaries = program_.rotaries;
    const auto index = std::find(rotaries.begin(), rotaries.end(), rotary) - rotaries.begin();
    if (index == std::ssize(rotaries)) rotaries.push_back(std::move(rotary));
    return static_cast<int>(index);
  }

  WeightId add_matrix(std::string_view part, Role role, const FoundTensor& tensor) {
    const AttentionSpec& attention = spec_.layers[layer_].attention;
    const MatrixPlace place{.part = part,
                            .layer = layer_,
                            .layers = static_cast<int>(spec_.layers.size()),
                            .heads_per_kv_head = attention.heads / attention.kv_heads};
    const DType type = quantizer_.choose(place, tensor.matrix.type(), tensor.matrix.columns());
    return add_weight(role, {tensor.name, tensor.matrix.converted(type)});
  }

  WeightId add_weight(Role role, FoundTensor tensor) {
    return program_.add_weight(std::move(tensor.name), role, std::move(tensor.matrix));
  }

  ValueId add(std::string_view name, const Action& action) {
    return program_.add(prefix_ + std::string(name), action);
  }

  const ModelSpec& spec_;
  TensorFinder& tensors_;
  const Quantizer& quantizer_;
  Program program_;
  int layer_ = 0;
  std::string prefix_;  // of operation ids
};

}  // namespace

Program lower(const ModelSpec& spec, TensorFinder& tensors, const Quantizer& quantizer) {
  return Lowering(spec, tensors, quantizer).run();
}

}  // namespace isotone
