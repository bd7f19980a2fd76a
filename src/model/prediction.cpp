#include "model/prediction.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/fail.h"
#include "model/builder.h"
#include "model/layer.h"
#include "model/vocabulary_tables.h"

namespace isotone {
namespace {

void normalise(std::span<float> row, std::span<const float> scale, float epsilon) {
  double squares = 0;
  for (const double value : row) squares += value * value;
  const auto gain = static_cast<float>(1 / std::sqrt(squares / static_cast<double>(row.size()) + epsilon));
  for (size_t i = 0; i < row.size(); ++i) row[i] *= gain * scale[i];
}

std::vector<float> read_scale(Builder& builder, std::string_view part) {
  const ModelSpec& spec = builder.spec();
  std::vector<float> scale =
      builder.tensors().vector(builder.part(part), TensorKind::weight, spec.width).matrix.read_floats(0, 1);
  for (float& weight : scale) weight += spec.norm.weight_offset;
  return scale;
}

Program lower_prediction(Builder& builder, const FoundTensor& head) {
  const ModelSpec& spec = builder.spec();
  // The table only gives the width of the rows that replace it.
  const std::vector<float> zeros(size_t{2} * spec.width);
  const WeightId table = builder.add_weight(
      Role::position, {"prediction_input", Matrix::from_floats(1, std::ssize(zeros), zeros)});
  ValueId state =
      builder.project({"prediction_join", spec.width}, builder.add("input", Embed{.table = table}));
  state = lower_layer(builder, spec.layers.back(), state, /*has_last_mixer=*/true);
  state = builder.norm("prediction_norm", builder.drop_unwanted_rows("select_state", state), spec.width);
  const WeightId weight = builder.add_matrix("head", Role::head, head);
  builder.program().result = builder.add("head", Matmul{.input = state, .weight = weight});
  return std::move(builder.program());
}

}  // namespace

void PredictionInput::append(int32_t id, std::span<const float> hidden, From from,
                             std::vector<float>& rows) const {
  std::vector<float> token = embedding.read_floats(id, 1);
  embedding.release(id, 1);
  normalise(token, embedding_norm, epsilon);
  rows.insert(rows.end(), token.begin(), token.end());
  rows.insert(rows.end(), hidden.begin(), hidden.end());
  const std::span<float> state = std::span(rows).last(hidden.size());
  normalise(state, from == From::model ? model_final_norm : layer_final_norm, epsilon);
  normalise(state, hidden_norm, epsilon);
}

bool has_prediction_layer(const Checkpoint& checkpoint, int layers) {
  Family family(checkpoint);
  family.set_prediction_layer(layers);
  return TensorFinder(checkpoint, family).has({"prediction_join", layers}, TensorKind::weight);
}

PredictionLayer load_prediction_layer(const Checkpoint& checkpoint, const ModelOptions& options) {
  Family family(checkpoint);
  ModelSpec spec = read_spec(family, options.context);
  const auto index = static_cast<int>(spec.layers.size());
  family.set_prediction_layer(index);
  TensorFinder tensors(checkpoint, family);
  // It is built like the model's own layers of full attention.
  const auto like = std::find_if(spec.layers.rbegin(), spec.layers.rend(), [](const LayerSpec& layer) {
    return layer.type == LayerType::full_attention;
  });
  if (like == spec.layers.rend() || !has_prediction_layer(checkpoint, index)) {
    fail("{}: has no multi-token-prediction layer that can be run; use --draft lookup, or a draft model",
         checkpoint.path);
  }
  spec.layers.push_back(LayerSpec(*like));
  const Quantizer quantizer(options.quantize);
  const VocabularyTables tables = find_vocabulary_tables(spec, tensors);
  Builder builder(spec, tensors, quantizer);
  builder.set_layer(index);
  PredictionInput input{.embedding = tables.embedding.matrix,
                        .epsilon = spec.norm.epsilon,
                        .embedding_norm = read_scale(builder, "prediction_embedding_norm"),
                        .hidden_norm = read_scale(builder, "prediction_hidden_norm"),
                        .model_final_norm = read_scale(builder, "final_norm"),
                        .layer_final_norm = read_scale(builder, "prediction_norm")};
  return {.model = {.family = family.name(),
                    .context_length = spec.context_length,
                    .vocabulary = static_cast<int>(tables.embedding.matrix.rows()),
                    .program = lower_prediction(builder, tables.head.value_or(tables.embedding))},
          .input = std::move(input)};
}

}  // namespace isotone
