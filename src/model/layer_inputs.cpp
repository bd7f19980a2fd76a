#include "model/layer_inputs.h"

#include <cmath>

namespace isotone {

ValueId embed_layer_inputs(Builder& builder, const LayerInputSpec& spec, ValueId embedding,
                           int64_t vocabulary) {
  const int64_t width = std::ssize(builder.spec().layers) * spec.width;
  // The table may have more rows than the vocabulary, but not fewer.
  FoundTensor table = builder.tensors().matrix({"layer_embedding"}, TensorFinder::kAnyRows, width);
  if (table.matrix.rows() < vocabulary)
    table = builder.tensors().matrix({"layer_embedding"}, vocabulary, width);
  ValueId stored =
      builder.add("layer_embedding", Embed{.table = builder.add_matrix("embedding", Role::embedding, table)});
  stored = builder.scale("layer_embedding_scale", stored, static_cast<float>(std::sqrt(spec.width)));

  ValueId projected = builder.project({"layer_projection", width}, embedding);
  projected = builder.scale("layer_projection_scale", projected,
                            static_cast<float>(1 / std::sqrt(builder.spec().width)));
  projected = builder.norm("layer_projection_norm", projected, spec.width);
  const ValueId sum = builder.add("layer_inputs", Add{.left = projected, .right = stored});
  return builder.scale("layer_inputs_scale", sum, static_cast<float>(std::sqrt(0.5)));
}

ValueId add_layer_input(Builder& builder, const LayerInputSpec& spec, ValueId inputs, ValueId state) {
  const int width = builder.spec().width;
  ValueId input = builder.add(
      "input_slice", Slice{.input = inputs, .first = builder.layer() * spec.width, .width = spec.width});
  input = builder.drop_unwanted_rows("select_input", input);
  const ValueId gate = builder.project({"input_gate", spec.width}, state);
  input = builder.add("input_activation",
                      Activate{.activation = spec.activation, .input = gate, .factor = input});
  input = builder.norm("input_norm", builder.project({"input_projection", width}, input), width);
  return builder.add("input_residual", Add{.left = input, .right = state});
}

}  // namespace isotone
