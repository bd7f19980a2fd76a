#include "model/overrides.h"

#include <algorithm>

#include "base/edit_distance.h"
#include "base/fail.h"
#include "model/setting_values.h"

namespace isotone {
namespace {

enum class Conversion { none, scaling_type, one_if_null, activation, own_reader };

struct Rule {
  std::string_view section;
  std::string_view key;
  std::string_view setting;
  Conversion conversion = Conversion::none;
  std::string_view clears;  // a setting that would otherwise take precedence
};

// A later rule wins.
constexpr Rule kRules[] = {
    {"moe", "numExpertsPerToken", "active_experts"},
    {"chatTemplate", "type", "", Conversion::own_reader},
    {"attention", "ropeScalingType", "rope_type", Conversion::scaling_type},
    {"attention", "ropeScalingFactor", "rope_factor", Conversion::one_if_null},
    {"attention", "slidingWindow", "window"},
    {"attention", "attnLogitSoftcapping", "attention_soft_cap"},
    {"attention", "queryKeyNorm", "query_key_norm"},
    {"attention", "attentionOutputGate", "attention_gate"},
    {"attention", "causal", "causal", Conversion::none, "bidirectional"},
    {"attention", "queryPreAttnScalar", "query_scalar", Conversion::none, "attention_scale"},
    {"normalization", "rmsNormEps", "norm_epsilon"},
    {"normalization", "rmsNormWeightOffset", "norm_weight_offset"},
    {"normalization", "postAttentionNorm", "post_attention_norm"},
    {"normalization", "preFeedforwardNorm", "feed_forward_norm"},
    {"normalization", "postFeedforwardNorm", "post_feed_forward_norm"},
    {"ffn", "activation", "activation", Conversion::activation},
    {"ffn", "gatedActivation", "gated"},
    {"output", "finalLogitSoftcapping", "logit_soft_cap"},
    {"output", "tieWordEmbeddings", "tied_head"},
    {"output", "scaleEmbeddings", "embedding_times_root_of_width", Conversion::none, "embedding_multiplier"},
    {"output", "embeddingTranspose", "embedding_transposed"},
    {"output", "embeddingVocabSize", "vocabulary_limit"},
    {"layerPattern", "type", "", Conversion::own_reader},
    {"layerPattern", "period", "full_attention_period", Conversion::own_reader},
    {"layerPattern", "offset", "full_attention_offset", Conversion::own_reader},
    {"layerPattern", "layerTypes", "layer_types", Conversion::own_reader},
    {"rope", "ropeTheta", "rope_theta"},
    {"rope", "partialRotaryFactor", "rope_fraction", Conversion::one_if_null},
    {"rope", "ropeScalingType", "rope_type", Conversion::scaling_type},
    {"rope", "ropeScalingFactor", "rope_factor", Conversion::one_if_null},
    {"rope", "yarnBetaFast", "yarn_beta_fast"},
    {"rope", "yarnBetaSlow", "yarn_beta_slow"},
    {"rope", "yarnOriginalMaxPos", "rope_original_context"},
    {"rope", "ropeLocalTheta", "local_rope_theta"},
    {"rope", "ropeLocalPartialRotaryFactor", "local_rope_fraction", Conversion::one_if_null},
    {"rope", "ropeLocalScalingType", "local_rope_type", Conversion::scaling_type},
    {"rope", "ropeLocalScalingFactor", "local_rope_factor", Conversion::one_if_null},
    {"rope", "ropeLocalYarnBetaFast", "local_yarn_beta_fast"},
    {"rope", "ropeLocalYarnBetaSlow", "local_yarn_beta_slow"},
    {"rope", "ropeLocalYarnOriginalMaxPos", "local_rope_original_context"},
    // Text has the same position on all three axes, so these two never matter.
    {"rope", "mropeSection", "rope_axis_sections"},
    {"rope", "mropeInterleaved", "rope_axes_interleaved"},
};

Field constant(FieldValue value) { return {std::move(value), "modelOverrides"}; }

Field renamed(const Field& field,
              std::initializer_list<std::pair<std::string_view, std::string_view>> names) {
  return constant({std::string(choose(field, names))});
}

Field convert(const Rule& rule, const Field& value) {
  if (rule.conversion == Conversion::scaling_type) {
    if (!value) return constant({std::string("none")});
    return renamed(value, {{"none", "none"}, {"default", "none"}, {"linear", "linear"}, {"yarn", "yarn"}});
  }
  if (rule.conversion == Conversion::activation) {
    return renamed(value, {{"silu", "silu"},
                           {"swiglu", "silu"},
                           {"gelu", "gelu_pytorch_tanh"},
                           {"geglu", "gelu_pytorch_tanh"},
                           {"gelu_erf", "gelu"},
                           {"relu", "relu"}});
  }
  if (rule.key == "causal" && !value) return constant({true});
  return rule.conversion == Conversion::one_if_null && !value ? constant({1.0}) : value;
}

void apply_layer_pattern(const Field& pattern, Family& family) {
  enum class Type { all_attention, every_n, listed };
  const Field type = pattern["type"];
  const Field list = pattern["layerTypes"];
  const Field period = pattern["period"];
  const Field offset = pattern["offset"];
  if (!type.present() && !list.present() && !period.present() && !offset.present()) return;
  Type chosen = period || offset ? Type::every_n : Type::all_attention;
  if (type) {
    chosen = choose<Type>(
        type, {{"all_attention", Type::all_attention}, {"every_n", Type::every_n}, {"custom", Type::listed}});
  }
  if (list) chosen = Type::listed;
  if (chosen == Type::listed && !list.is_list()) list.expected("a list with a type for each layer");

  for (const char* name : {"attention_layers", "attention_layer_indices", "other_layers", "window_layers",
                           "last_layer_is_full_attention"}) {
    family.override_setting(name, constant({}));
  }
  family.override_setting("layer_types", list);
  if (chosen == Type::all_attention) {
    family.override_setting("full_attention_period", constant({int64_t{1}}));
    family.override_setting("full_attention_offset", constant({}));
  } else if (chosen == Type::every_n) {
    if (!period && !family.setting("full_attention_period").is_number()) period.expected("a period");
    if (period) family.override_setting("full_attention_period", period);
    if (offset.present()) family.override_setting("full_attention_offset", offset);
  }
}

}  // namespace

void apply_override_fields(const Field& description, Family& family) {
  for (const Rule& rule : kRules) {
    const Field value = description[rule.section][rule.key];
    if (!value.present() || rule.conversion == Conversion::own_reader) continue;
    family.override_setting(std::string(rule.setting), convert(rule, value));
    if (!rule.clears.empty()) family.override_setting(std::string(rule.clears), constant({}));
  }
}

void apply_overrides(const Field& description, Family& family) {
  apply_override_fields(description, family);
  apply_layer_pattern(description["layerPattern"], family);
}

void check_override_names(const Field& description) {
  std::vector<std::string> known;
  for (const Rule& rule : kRules) known.push_back(fmt::format("{}.{}", rule.section, rule.key));
  const auto reject = [&](const std::string& name) {
    const auto nearest = std::min_element(known.begin(), known.end(), [&](const auto& a, const auto& b) {
      return edit_distance(name, a) < edit_distance(name, b);
    });
    fail_usage("unknown setting modelOverrides.{}; did you mean modelOverrides.{}?", name, *nearest);
  };
  for (const auto& section : description.members()) {
    const auto in_section = [&](const Rule& rule) { return rule.section == section.first; };
    if (!section.second.is_object() && std::none_of(std::begin(kRules), std::end(kRules), in_section)) {
      reject(printable(section.first));
    }
    for (const auto& member : section.second.members()) {
      const std::string name = printable(fmt::format("{}.{}", section.first, member.first));
      if (std::find(known.begin(), known.end(), name) == known.end()) reject(name);
    }
  }
}

std::vector<std::string> idle_overrides(const Field& description, const Family& family) {
  std::vector<std::string> idle;
  for (const Rule& rule : kRules) {
    if (!rule.setting.empty() && description[rule.section][rule.key] && !family.used_override(rule.setting)) {
      idle.push_back(fmt::format("modelOverrides.{}.{}", rule.section, rule.key));
    }
  }
  return idle;
}

}  // namespace isotone
