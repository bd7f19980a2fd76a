#include "model/spec.h"

#include <algorithm>
#include <cmath>

#include "model/attention.h"
#include "model/experts.h"
#include "model/family.h"
#include "model/feed_forward.h"
#include "model/recurrent.h"
#include "model/setting_values.h"

namespace isotone {
namespace {

// `model` holds the layers before this one.
MixerSpec read_mixer(const LayerSettings& layer, const ModelSpec& model) {
  if (layer.type == LayerType::linear_attention) return read_delta_net(layer);
  if (layer.type == LayerType::convolution) return read_convolution(layer);
  return read_attention(layer, model);
}

AnyFeedForwardSpec read_any_feed_forward(const LayerSettings& layer, const ModelSpec& model) {
  if (has_experts(layer)) return read_experts(layer, model);
  return read_feed_forward(layer, model);
}

float multiplier(const Field& field) { return static_cast<float>(positive_or(field, 1)); }

void read_input(const Family& family, ModelSpec& model) {
  const bool by_width = flag(family.setting("embedding_times_root_of_width"));
  model.embedding_multiplier = by_width ? static_cast<float>(std::sqrt(model.width))
                                        : multiplier(family.setting("embedding_multiplier"));
  if (const Field limit = family.setting("vocabulary_limit")) {
    model.vocabulary_limit = count(limit, model.vocabulary.value_or(kMaxWidth));
  }
  model.embedding_transposed = flag(family.setting("embedding_transposed"));
  model.learned_positions = choose<bool>(family.setting("positions"), {{"rotary", false}, {"learned", true}});
  model.segments = count_or_zero(family.setting("segments"), kMaxWidth);
  model.embedding_norm = flag(family.setting("embedding_norm"));
}

void read_block(const Family& family, ModelSpec& model) {
  model.norm = {.kind = choose<Norm::Kind>(family.setting("norm"),
                                           {{"rms", Norm::Kind::rms}, {"layer", Norm::Kind::layer}}),
                .epsilon = static_cast<float>(positive(family.setting("norm_epsilon"))),
                .weight_offset = flag(family.setting("norm_weight_offset")) ? 1.0F : 0.0F};
  model.block_norms = {.after_residual = flag(family.setting("norm_after_residual")),
                       .post_attention = flag(family.setting("post_attention_norm")),
                       .pre_feed_forward = flag_or_true(family.setting("feed_forward_norm")),
                       .post_feed_forward = flag(family.setting("post_feed_forward_norm"))};
  model.residual_multiplier = multiplier(family.setting("residual_multiplier"));
  if (const int width = count_or_zero(family.setting("layer_input_width"), kMaxWidth)) {
    model.layer_inputs = {.width = width, .activation = activation_named(family.setting("activation"))};
  }
  model.layer_scales = flag(family.setting("layer_scales"));
}

void read_output(const Family& family, ModelSpec& model) {
  model.final_norm = flag_or_true(family.setting("final_norm"));
  model.head = flag_or_true(family.setting("head"));
  model.tied_head = presence(family.setting("tied_head"));
  model.ignore_stored_head = model.tied_head == Presence::yes && family.is_overridden("tied_head");
  model.logit_multiplier = 1 / multiplier(family.setting("logit_divisor"));
  model.logit_soft_cap = static_cast<float>(positive_or(family.setting("logit_soft_cap"), 0));
}

// Models that add YaRN to their settings often leave the stated context as it was.
void extend_context(ModelSpec& model) {
  for (const LayerSpec& layer : model.layers) {
    const auto* attention = std::get_if<AttentionSpec>(&layer.mixer);
    if (attention == nullptr || !attention->rotary) continue;
    if (const auto* yarn = std::get_if<YarnScaling>(&attention->rotary->scaling)) {
      model.context_length = static_cast<int>(
          std::clamp<double>(yarn->factor * yarn->original_context, model.context_length, kMaxPositions));
    }
  }
}

}  // namespace

ModelSpec read_spec(const Family& family, std::optional<int> context) {
  family.check_supported();
  const Field vocabulary = family.setting("vocabulary");
  ModelSpec model{.width = count(family.setting("width"), kMaxWidth),
                  .vocabulary = vocabulary ? std::optional(count(vocabulary, kMaxWidth)) : std::nullopt,
                  .context_length = count(family.setting("context_length"), kMaxPositions)};
  model.context_in_use = context.value_or(model.context_length);
  read_input(family, model);
  read_block(family, model);
  read_output(family, model);
  const LayerPlan plan = usual_plan(model.block_norms);
  std::vector<LayerType> types = read_layer_types(family);
  model.prediction_layers =
      count_or_zero(family.setting("prediction_layers"), static_cast<int>(types.size()) - 1);
  types.resize(types.size() - model.prediction_layers);
  for (const LayerType type : types) {
    const LayerSettings layer{.family = family, .index = static_cast<int>(model.layers.size()), .type = type};
    model.layers.push_back({.type = type,
                            .mixer = read_mixer(layer, model),
                            .feed_forward = read_any_feed_forward(layer, model),
                            .plan = plan});
  }
  extend_context(model);
  return model;
}

}  // namespace isotone
