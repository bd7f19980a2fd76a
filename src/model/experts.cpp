#include "model/experts.h"

#include <cmath>

#include "model/expert_weights.h"
#include "model/feed_forward.h"
#include "model/setting_values.h"

namespace isotone {
namespace {

constexpr int kMaxExperts = 4096;

Routing read_routing(const LayerSettings& layer, int experts) {
  return {.active = count(layer.setting("active_experts"), experts),
          .scoring = flag(layer.setting("routing_by_sigmoid")) ? Routing::Scoring::sigmoid
                                                               : Routing::Scoring::softmax,
          .normalise = flag_or_true(layer.setting("routing_normalised")),
          .epsilon = static_cast<float>(positive_or(layer.setting("routing_epsilon"), 0)),
          .scale = static_cast<float>(positive_or(layer.setting("routing_scale"), 1))};
}

// A router stays in f32, because a small error in its logits can choose another expert.
ValueId route(Builder& builder, Projection router, ValueId input, bool bias) {
  FoundTensor weight =
      builder.tensors().matrix(builder.part(router.part), router.width, builder.width(input));
  weight.matrix = weight.matrix.converted(DType::f32);
  Matmul matmul{.input = input, .weight = builder.add_weight(Role::router, std::move(weight))};
  if (bias) matmul.bias = builder.add_vector(router.part, TensorKind::bias, Role::router, router.width);
  return builder.add(router.part, matmul);
}

ValueId lower_shared_expert(Builder& builder, const ExpertsSpec& spec, ValueId input) {
  const ValueId logit = route(builder, {"shared_router", 1}, input, false);
  const ValueId gate = builder.project({"shared_gate", spec.shared_width}, input);
  const ValueId up = builder.project({"shared_up", spec.shared_width}, input);
  const ValueId hidden =
      builder.add("shared_activation", Activate{.activation = spec.activation, .input = gate, .factor = up});
  const ValueId output = builder.project({"shared_down", builder.spec().width}, hidden);
  return builder.add("shared_weighted",
                     Activate{.activation = Activation::sigmoid, .input = logit, .factor = output});
}

Experts make_experts(Builder& builder, const ExpertsSpec& spec, ValueId input, ValueId router_input) {
  Experts experts{.input = input,
                  .router_logits = route(builder, {"router", spec.count}, router_input, spec.bias),
                  .routing = spec.routing,
                  .experts = add_expert_weights(builder, spec),
                  .activation = spec.activation,
                  .clamped = spec.clamped};
  if (builder.has_bias("selection", spec.selection_bias)) {
    experts.routing.selection_bias =
        builder.add_vector("selection", TensorKind::bias, Role::router, spec.count);
  }
  return experts;
}

// What a norm read to give `value`; `value` itself if no norm gave it.
ValueId before_norm(const Program& program, ValueId value) {
  for (const Operation& operation : program.operations) {
    const auto* norm = std::get_if<Norm>(&operation.action);
    if (norm != nullptr && norm->output == value) return norm->input;
  }
  return value;
}

ValueId lower_beside_dense(Builder& builder, const ExpertsSpec& spec, ValueId input) {
  const int width = builder.spec().width;
  const ValueId state = before_norm(builder.program(), input);
  const ValueId dense = builder.norm("post_dense_norm", lower_branch(builder, *spec.dense, input), width);
  const ValueId router_input = builder.scale("router_scale", builder.norm("router_norm", state, width),
                                             static_cast<float>(1 / std::sqrt(width)));
  Experts experts = make_experts(builder, spec, builder.norm("experts_norm", state, width), router_input);
  experts.routing.expert_scales =
      builder.add_vector("expert_scales", TensorKind::weight, Role::router, spec.count);
  const ValueId routed = builder.norm("post_experts_norm", builder.add("experts", experts), width);
  return builder.add("add_experts", Add{.left = dense, .right = routed});
}

}  // namespace

bool has_experts(const LayerSettings& layer) {
  if (count_or_zero(layer.setting("experts"), kMaxExperts) == 0) return false;
  const Field period = layer.setting("expert_period");
  return layer.index >= count_or_zero(layer.setting("first_expert_layer"), kMaxLayers) &&
         !lists_layer(layer.family.setting("dense_layer_indices"), layer.index) &&
         (!period || (layer.index + 1) % count(period, kMaxLayers) == 0);
}

ExpertsSpec read_experts(const LayerSettings& layer, const ModelSpec& model) {
  const Field width = layer.setting("expert_width");
  ExpertsSpec spec{.count = count(layer.setting("experts"), kMaxExperts),
                   .width = count(width ? width : layer.setting("feed_forward_width"), kMaxWidth),
                   .selection_bias = presence(layer.setting("selection_bias")),
                   .bias = flag(layer.setting("expert_bias")),
                   .activation = activation_named(layer.setting("activation")),
                   .interleaved = flag(layer.setting("gate_up_interleaved")),
                   .shared_width = count_or_zero(layer.setting("shared_expert_width"), kMaxWidth)};
  spec.routing = read_routing(layer, spec.count);
  if (const Field limit = layer.setting("gate_limit")) {
    spec.clamped = {.limit = static_cast<float>(positive(limit)),
                    .slope = static_cast<float>(positive(layer.setting("gate_slope")))};
  }
  if (flag(layer.setting("dense_beside_experts"))) spec.dense = read_feed_forward(layer, model);
  return spec;
}

ValueId lower_branch(Builder& builder, const ExpertsSpec& spec, ValueId input) {
  if (spec.dense) return lower_beside_dense(builder, spec, input);
  const ValueId routed = builder.add("experts", make_experts(builder, spec, input, input));
  if (spec.shared_width == 0) return routed;
  return builder.add("add_shared", Add{.left = lower_shared_expert(builder, spec, input), .right = routed});
}

}  // namespace isotone
