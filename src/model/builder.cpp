#include "model/builder.h"

#include <fmt/format.h>

#include <utility>

namespace isotone {

void Builder::set_layer(std::optional<int> layer) {
  layer_ = layer.value_or(0);
  prefix_ = layer ? fmt::format("layer.{}.", *layer) : "";
}

ValueId Builder::add(std::string_view name, const Action& action) {
  const std::string id = prefix_ + std::string(name);
  const int use = ++id_uses_[id];
  return program_.add(use == 1 ? id : fmt::format("{}.{}", id, use), action);
}

WeightId Builder::add_weight(Role role, FoundTensor tensor) {
  return program_.add_weight(std::move(tensor.name), role, std::move(tensor.matrix));
}

WeightId Builder::add_matrix(std::string_view part, Role role, const FoundTensor& tensor) {
  MatrixPlace place{.part = part, .layer = layer_, .layers = static_cast<int>(spec_.layers.size())};
  if (const auto* attention = std::get_if<AttentionSpec>(&spec_.layers[layer_].mixer)) {
    place.heads_per_kv_head = attention->heads / attention->kv_heads;
  }
  if (const auto* experts = std::get_if<ExpertsSpec>(&spec_.layers[layer_].feed_forward))
    place.experts = experts->count;
  const DType type = quantizer_.choose(place, tensor.matrix.type(), tensor.matrix.columns());
  return add_weight(role, {tensor.name, tensor.matrix.converted(type)});
}

WeightId Builder::add_vector(std::string_view part, TensorKind kind, Role role, int64_t length) {
  return add_weight(role, tensors_.vector({part, layer_}, kind, length));
}

ValueId Builder::norm(std::string_view part, ValueId input, int64_t run) {
  FoundTensor scale = tensors_.vector({part, layer_}, TensorKind::weight, run);
  if (spec_.norm.weight_offset != 0) {
    std::vector<float> weights = scale.matrix.read_floats(0, 1);
    for (float& weight : weights) weight += spec_.norm.weight_offset;
    scale.matrix = Matrix::from_floats(1, run, weights);
  }
  Norm norm{.kind = spec_.norm.kind,
            .input = input,
            .scale = add_weight(Role::norm, std::move(scale)),
            .epsilon = spec_.norm.epsilon};
  if (norm.kind == Norm::Kind::layer) norm.bias = add_vector(part, TensorKind::bias, Role::norm, run);
  return add(part, norm);
}

ValueId Builder::plain_norm(std::string_view name, ValueId input, int64_t run) {
  const FoundTensor ones{fmt::format("{}{}:ones", prefix_, name),
                         Matrix::from_floats(1, run, std::vector<float>(run, 1))};
  return add(name,
             Norm{.input = input, .scale = add_weight(Role::norm, ones), .epsilon = spec_.norm.epsilon});
}

ValueId Builder::scale(std::string_view name, ValueId input, float factor) {
  return factor == 1 ? input : add(name, Scale{.input = input, .factor = factor});
}

// Where the file decides, the first layer with the part does, so that a bias lost from another is noticed.
bool Builder::has_bias(std::string_view part, Presence bias) {
  if (bias != Presence::as_stored) return bias == Presence::yes;
  return biases_.emplace(part, tensors_.has({part, layer_}, TensorKind::bias)).first->second;
}

ValueId Builder::project(Projection projection, ValueId input, Presence bias) {
  const FoundTensor weight = tensors_.matrix(part(projection.part), projection.width, width(input));
  Matmul matmul{.input = input, .weight = add_matrix(projection.part, Role::matmul, weight)};
  if (has_bias(projection.part, bias)) {
    matmul.bias = add_vector(projection.part, TensorKind::bias, Role::matmul, projection.width);
  }
  return add(projection.part, matmul);
}

std::vector<ValueId> Builder::project_each(std::string_view fused_part,
                                           std::span<const Projection> projections, ValueId input,
                                           Presence bias) {
  std::vector<ValueId> outputs;
  const Part fused = part(fused_part);
  if (!tensors_.knows(fused) ||
      (tensors_.knows({projections[0].part}) && !tensors_.has(fused, TensorKind::weight))) {
    for (const Projection& projection : projections) outputs.push_back(project(projection, input, bias));
    return outputs;
  }

  int64_t total = 0;
  for (const Projection& projection : projections) total += projection.width;
  const FoundTensor weights = tensors_.matrix(fused, total, width(input));
  std::optional<FoundTensor> biases;
  if (has_bias(fused_part, bias)) biases = tensors_.vector(fused, TensorKind::bias, total);
  int64_t first = 0;
  for (const auto& [name, rows] : projections) {
    const FoundTensor weight{fmt::format("{}:{}", weights.name, name),
                             weights.matrix.slice_rows(first, rows)};
    Matmul matmul{.input = input, .weight = add_matrix(name, Role::matmul, weight)};
    if (biases) {
      const std::vector<float> terms = biases->matrix.read_floats(0, 1);
      matmul.bias =
          add_weight(Role::matmul, {fmt::format("{}:{}", biases->name, name),
                                    Matrix::from_floats(1, rows, std::span(terms).subspan(first, rows))});
    }
    outputs.push_back(add(name, matmul));
    first += rows;
  }
  return outputs;
}

ValueId Builder::drop_unwanted_rows(std::string_view name, ValueId value) {
  if (!last_mixer_reached_ || program_.values[value].rows == Rows::outputs) return value;
  for (const auto& [held_name, held] : std::exchange(held_, {}))
    *held = add(held_name, SelectOutputs{.input = *held});
  return add(name, SelectOutputs{.input = value});
}

void Builder::reach_last_mixer(std::map<std::string, ValueId*> held) {
  last_mixer_reached_ = true;
  held_ = std::move(held);
}

}  // namespace isotone
