#include "model/lower.h"

#include "model/builder.h"
#include "model/layer.h"
#include "model/layer_inputs.h"
#include "model/vocabulary_tables.h"

namespace isotone {
namespace {

ValueId add_table(Builder& builder, std::string_view part, int rows, Embed::Index index, ValueId state) {
  const FoundTensor table = builder.tensors().matrix({part}, rows, builder.spec().width);
  const WeightId weight = builder.add_matrix("position", Role::position, table);
  const ValueId found = builder.add(part, Embed{.table = weight, .index = index});
  return builder.add("add_" + std::string(part), Add{.left = state, .right = found});
}

ValueId lower_input(Builder& builder, WeightId embedding) {
  const ModelSpec& spec = builder.spec();
  ValueId state = builder.add("embedding", Embed{.table = embedding});
  state = builder.scale("embedding_scale", state, spec.embedding_multiplier);
  if (spec.segments > 0) state = add_table(builder, "segment", spec.segments, Embed::Index::segment, state);
  if (spec.learned_positions) {
    state = add_table(builder, "position", spec.context_length, Embed::Index::position, state);
  }
  return spec.embedding_norm ? builder.norm("embedding_norm", state, spec.width) : state;
}

ValueId lower_layers(Builder& builder, ValueId state, int64_t vocabulary) {
  const ModelSpec& spec = builder.spec();
  const ValueId inputs =
      spec.layer_inputs ? embed_layer_inputs(builder, *spec.layer_inputs, state, vocabulary) : kNone;
  int last_mixer = static_cast<int>(spec.layers.size()) - 1;
  while (last_mixer >= 0 && !has_step(spec.layers[last_mixer].plan, PlanStep::Kind::mixer)) --last_mixer;

  for (int index = 0; index < std::ssize(spec.layers); ++index) {
    const LayerSpec& layer = spec.layers[index];
    builder.set_layer(index);
    state = lower_layer(builder, layer, state, index == last_mixer);
    // A plan has no steps for these two, which go with the feed-forward.
    if (!has_step(layer.plan, PlanStep::Kind::feed_forward)) continue;
    if (spec.layer_inputs) state = add_layer_input(builder, *spec.layer_inputs, inputs, state);
    if (spec.layer_scales) {
      const FoundTensor scale = builder.tensors().vector(builder.part("layer_scale"), TensorKind::weight, 1);
      state = builder.scale("layer_scale", state, scale.matrix.read_floats(0, 1)[0]);
    }
  }
  builder.set_layer(std::nullopt);
  builder.reach_last_mixer();
  return builder.drop_unwanted_rows("select_state", state);
}

ValueId lower_head(Builder& builder, WeightId head, ValueId state) {
  const ModelSpec& spec = builder.spec();
  const ValueId logits = builder.add("head", Matmul{.input = state, .weight = head});
  if (spec.logit_multiplier == 1 && spec.logit_soft_cap == 0) return logits;
  return builder.add(
      "logit_scale",
      Scale{.input = logits, .factor = spec.logit_multiplier, .soft_cap = spec.logit_soft_cap});
}

}  // namespace

Program lower(const ModelSpec& spec, TensorFinder& tensors, const Quantizer& quantizer) {
  Builder builder(spec, tensors, quantizer);
  const VocabularyTables tables = find_vocabulary_tables(spec, tensors);
  const bool tied = spec.head && !tables.head;
  const WeightId embedding =
      builder.add_matrix(tied ? "head" : "embedding", Role::embedding, tables.embedding);
  ValueId state = lower_layers(builder, lower_input(builder, embedding), tables.embedding.matrix.rows());
  if (spec.final_norm) state = builder.norm("final_norm", state, spec.width);
  if (spec.head) {
    state =
        lower_head(builder, tied ? embedding : builder.add_matrix("head", Role::head, *tables.head), state);
  }
  for (int extra = 0; extra < spec.prediction_layers; ++extra) {
    tensors.ignore_all_within({"layer", static_cast<int>(spec.layers.size()) + extra});
  }
  builder.program().result = state;
  return std::move(builder.program());
}

}  // namespace isotone
