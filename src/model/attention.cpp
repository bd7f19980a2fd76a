#include "model/attention.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "model/rotary.h"
#include "model/setting_values.h"

namespace isotone {
namespace {

using QueryKeyNorm = AttentionSpec::QueryKeyNorm;

void read_heads(const LayerSettings& layer, int width, AttentionSpec& attention) {
  const Field heads = layer.setting("heads");
  const Field kv_heads = layer.setting("kv_heads");
  const Field head_dim = layer.setting("head_dim");
  attention.heads = count(heads, kMaxHeads);
  attention.kv_heads = kv_heads ? count(kv_heads, kMaxHeads) : attention.heads;
  if (attention.heads % attention.kv_heads != 0) {
    heads.expected(fmt::format("a multiple of the {} key-value heads", attention.kv_heads));
  }
  attention.head_dim = head_dim ? count(head_dim, kMaxHeadDim) : width / attention.heads;
  if (!head_dim && (width % attention.heads != 0 || attention.head_dim > kMaxHeadDim)) {
    heads.expected(
        fmt::format("a number that divides the width of {} into heads of at most {}", width, kMaxHeadDim));
  }
}

// The last layer of the same type among those that have keys and values of their own.
std::optional<int> find_shared_kv_layer(const LayerSettings& layer, const ModelSpec& model) {
  const int owners = count_kv_owners(layer.family);
  if (layer.index < owners) return std::nullopt;
  for (int owner = owners - 1; owner >= 0; --owner) {
    if (model.layers[owner].type == layer.type) return owner;
  }
  layer.family.setting("shared_kv_layers")
      .reject(
          fmt::format("layer {} has no earlier layer of its type to share with; correct it", layer.index));
}

int add_rotary(Builder& builder, const RotarySpec& spec) {
  Rotary rotary = make_rotary(spec);
  if (const Part part{spec.divisors}; builder.tensors().has(part, TensorKind::weight)) {
    const std::vector<float> divisors =
        builder.tensors().positive_numbers(part, std::ssize(rotary.frequencies));
    for (size_t pair = 0; pair < divisors.size(); ++pair) rotary.frequencies[pair] /= divisors[pair];
  }
  std::vector<Rotary>& rotaries = builder.program().rotaries;
  const auto index = std::find(rotaries.begin(), rotaries.end(), rotary) - rotaries.begin();
  if (index == std::ssize(rotaries)) rotaries.push_back(std::move(rotary));
  return static_cast<int>(index);
}

// Keys and values are kNone in a layer that shares another's.
struct Projected {
  ValueId queries = kNone;
  ValueId keys = kNone;
  ValueId values = kNone;
  ValueId gates = kNone;
};

Projected project_inputs(Builder& builder, const AttentionSpec& attention, ValueId input) {
  const int dim = attention.head_dim;
  const int64_t kv_width = int64_t{attention.kv_heads} * dim;
  std::vector<Projection> projections{
      {"query", int64_t{attention.heads} * dim * (attention.output_gate ? 2 : 1)}};
  if (attention.shared_kv_layer) {
    for (const char* unused : {"key", "value", "key_norm"}) builder.tensors().ignore(builder.part(unused));
  } else {
    projections.push_back({"key", kv_width});
    const bool has_values = attention.keys_are_values == Presence::as_stored
                                ? builder.tensors().has(builder.part("value"), TensorKind::weight)
                                : attention.keys_are_values == Presence::no;
    if (has_values) projections.push_back({"value", kv_width});
  }
  const std::vector<ValueId> outputs =
      builder.project_each("query_key_value", projections, input, attention.input_bias);
  Projected projected{.queries = outputs[0]};
  if (outputs.size() > 1) {
    projected.keys = outputs[1];
    projected.values = outputs.back();
  }
  if (attention.head_gate) projected.gates = builder.project({"head_gate", attention.heads}, input);
  if (attention.output_gate) {
    projected.queries =
        builder.add("query_slice", Slice{.input = outputs[0], .width = dim, .period = 2 * dim});
    projected.gates =
        builder.add("gate_slice", Slice{.input = outputs[0], .first = dim, .width = dim, .period = 2 * dim});
  }
  return projected;
}

void normalise_and_rotate(Builder& builder, const AttentionSpec& attention, Projected& projected) {
  const int dim = attention.head_dim;
  const bool has_keys = projected.keys != kNone;
  if (attention.query_key_norm != QueryKeyNorm::none) {
    const auto normalise = [&](std::string_view part, ValueId value) {
      return builder.norm(part, value,
                          attention.query_key_norm == QueryKeyNorm::whole ? builder.width(value) : dim);
    };
    projected.queries = normalise("query_norm", projected.queries);
    if (has_keys) projected.keys = normalise("key_norm", projected.keys);
  }
  if (attention.value_norm && has_keys) {
    projected.values = builder.plain_norm("value_norm", projected.values, dim);
  }
  if (!attention.rotary) return;
  const int rotary = add_rotary(builder, *attention.rotary);
  const auto rotate = [&](std::string_view name, ValueId value) {
    return builder.add(name, Rope{.input = value, .head_dim = dim, .rotary = rotary});
  };
  projected.queries = rotate("query_rope", projected.queries);
  if (has_keys) projected.keys = rotate("key_rope", projected.keys);
}

// Returns the cache layer to attend to.
int store_kv(Builder& builder, const AttentionSpec& attention, const Projected& projected) {
  if (attention.shared_kv_layer) {
    const auto shared = builder.cache_layers().find(*attention.shared_kv_layer);
    if (shared != builder.cache_layers().end()) return shared->second;
    fail("pipeline: layer {} reads the keys and values of layer {}, so keep that layer's attention step",
         builder.layer(), *attention.shared_kv_layer);
  }
  std::vector<CacheLayer>& layers = builder.program().cache_layers;
  const auto cache_layer = static_cast<int>(layers.size());
  layers.push_back({.kv_heads = attention.kv_heads,
                    .head_dim = attention.head_dim,
                    .window = attention.causal ? attention.window : 0});
  builder.cache_layers()[builder.layer()] = cache_layer;
  builder.add("store_kv",
              StoreKv{.cache_layer = cache_layer, .keys = projected.keys, .values = projected.values});
  return cache_layer;
}

}  // namespace

AttentionSpec read_attention(const LayerSettings& layer, const ModelSpec& model) {
  AttentionSpec attention{
      .soft_cap = static_cast<float>(positive_or(layer.setting("attention_soft_cap"), 0)),
      .causal = flag_or_true(layer.setting("causal")) && !flag(layer.setting("bidirectional")),
      .sinks = flag(layer.setting("attention_sinks")),
      .value_norm = flag(layer.setting("value_norm")),
      .output_gate = flag(layer.setting("attention_gate")),
      .head_gate = flag(layer.setting("head_gate")),
      .keys_are_values = flag(layer.setting("values_are_optional"))
                             ? Presence::as_stored
                             : (flag(layer.setting("keys_are_values")) ? Presence::yes : Presence::no),
      .shared_kv_layer = find_shared_kv_layer(layer, model),
      .input_bias = presence(layer.setting("query_key_value_bias")),
      .output_bias = presence(layer.setting("attention_output_bias"))};
  read_heads(layer, model.width, attention);
  attention.scale = static_cast<float>(
      positive_or(layer.setting("attention_scale"),
                  1 / std::sqrt(positive_or(layer.setting("query_scalar"), attention.head_dim))));
  if (layer.type == LayerType::sliding_attention) attention.window = read_window(layer.family);
  // A window that looks both ways is stated as its whole span.
  if (!attention.causal && attention.window > 0) attention.window = attention.window / 2 + 1;
  if (flag(layer.setting("query_key_norm"))) {
    attention.query_key_norm =
        flag(layer.setting("query_key_norm_is_whole")) ? QueryKeyNorm::whole : QueryKeyNorm::each_head;
  }
  if (!model.learned_positions) attention.rotary = read_rotary(layer, model, attention.head_dim);
  return attention;
}

ValueId lower_branch(Builder& builder, const AttentionSpec& attention, ValueId input) {
  Projected projected = project_inputs(builder, attention, input);
  normalise_and_rotate(builder, attention, projected);
  Attention attend{.cache_layer = store_kv(builder, attention, projected),
                   .queries = projected.queries,
                   .scale = attention.scale,
                   .window = attention.window,
                   .causal = attention.causal,
                   .soft_cap = attention.soft_cap};
  if (attention.sinks) {
    attend.sinks = builder.add_vector("attention_sinks", TensorKind::weight, Role::norm, attention.heads);
  }
  ValueId mixed = builder.add("attention", attend);
  if (projected.gates != kNone) {
    mixed =
        builder.add("attention_gate",
                    Activate{.activation = Activation::sigmoid, .input = projected.gates, .factor = mixed});
  }
  mixed = builder.drop_unwanted_rows("select_attention", mixed);
  return builder.project({"attention_output", builder.spec().width}, mixed, attention.output_bias);
}

}  // namespace isotone
