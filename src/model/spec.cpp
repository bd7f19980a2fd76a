#include "model/spec.h"

#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <utility>

#include "base/fail.h"
#include "model/family.h"

namespace isotone {
namespace {

constexpr int kMaxLayers = 4096;
constexpr int kMaxHeads = 4096;
constexpr int kMaxHeadDim = 4096;
constexpr int kMaxWidth = 1 << 24;  // also of the vocabulary
constexpr int kMaxPositions = 1 << 30;

int count(const Field& field, int highest) { return static_cast<int>(field.integer(1, highest)); }

bool flag(const Field& field) { return field && field.boolean(); }

Presence presence(const Field& field) {
  if (!field.present()) return Presence::as_stored;
  return flag(field) ? Presence::yes : Presence::no;
}

// The bounds keep everything derived from it finite in f32.
double positive(const Field& field) {
  const double value = field.number();
  if (value < 1e-15 || value > 1e15) field.expected("a number from 1e-15 to 1e15");
  return value;
}

// Zero stands for unset.
double positive_or(const Field& field, double fallback) {
  return field && field.number() != 0 ? positive(field) : fallback;
}

template <class T>
T choose(const Field& field, std::initializer_list<std::pair<std::string_view, T>> choices) {
  std::string names;
  for (const auto& [name, value] : choices) {
    if (field.text() == name) return value;
    names += fmt::format("{}{}", names.empty() ? "" : ", ", name);
  }
  field.reject(fmt::format("only these are supported: {}; use another model", names));
}

YarnScaling read_yarn(const Family& family, int context_length, int original_context) {
  const Field factor = family.setting("rope_factor");
  const Field truncate = family.setting("yarn_truncate");
  YarnScaling yarn{
      .factor = factor.present() && !factor ? 1.0 * context_length / original_context : positive(factor),
      .original_context = original_context,
      .beta_slow = positive_or(family.setting("yarn_beta_slow"), 1),
      .beta_fast = positive_or(family.setting("yarn_beta_fast"), 32),
      .truncate = !truncate.present() || flag(truncate)};
  const auto magnitude = [&](double weight) {
    return 0.1 * weight * std::log(std::max(yarn.factor, 1.0)) + 1;
  };
  const double mscale = positive_or(family.setting("yarn_mscale"), 0);
  const double mscale_all_dim = positive_or(family.setting("yarn_mscale_all_dim"), 0);
  const bool ratio = mscale > 0 && mscale_all_dim > 0;
  yarn.magnitude = positive_or(family.setting("yarn_magnitude"),
                               ratio ? magnitude(mscale) / magnitude(mscale_all_dim) : magnitude(1));
  return yarn;
}

BandedScaling read_banded(const Family& family, int original_context) {
  const Field high = family.setting("rope_high_frequency_factor");
  const BandedScaling banded{.factor = positive(family.setting("rope_factor")),
                             .original_context = original_context,
                             .low_turns = positive(family.setting("rope_low_frequency_factor")),
                             .high_turns = positive(high)};
  if (banded.high_turns < banded.low_turns) high.expected(fmt::format("at least {}", banded.low_turns));
  return banded;
}

RotarySpec read_rotary(const Family& family, int head_dim, int context_length) {
  const Field dim = family.setting("rope_dim");
  const Field theta = family.setting("rope_theta");
  RotarySpec rotary{.dim = dim ? count(dim, head_dim) : head_dim, .theta = positive(theta)};
  if (rotary.theta <= 1) theta.expected("a number above 1");
  if (rotary.dim % 2 != 0) (dim ? dim : family.setting("head_dim")).expected("an even number");
  if (const Field pairing = family.setting("rope_pairing")) {
    rotary.pairing = choose<Rotary::Pairing>(
        pairing, {{"halves", Rotary::Pairing::halves}, {"adjacent", Rotary::Pairing::adjacent}});
  }

  const Field type = family.setting("rope_type");
  const std::string_view kind = type ? family.translate("rope_type", type) : "none";
  const Field original = family.setting("rope_original_context");
  const auto original_context = [&] { return original ? count(original, kMaxPositions) : context_length; };
  const Field factor = family.setting("rope_factor");
  if (!type && factor && factor.number() != 1) factor.reject("no type of scaling is given; correct the file");
  if (kind == "linear") {
    rotary.scaling = LinearScaling{factor.number() == 0 ? 1 : positive(factor)};
  } else if (kind == "banded") {
    rotary.scaling = read_banded(family, original_context());
  } else if (kind == "yarn") {
    rotary.scaling = read_yarn(family, context_length, original_context());
  }
  return rotary;
}

AttentionSpec read_attention(const Family& family, const ModelSpec& model) {
  const Field heads = family.setting("heads");
  const Field kv_heads = family.setting("kv_heads");
  const Field head_dim = family.setting("head_dim");
  AttentionSpec attention{.heads = count(heads, kMaxHeads),
                          .query_key_norm = flag(family.setting("query_key_norm")),
                          .input_bias = presence(family.setting("query_key_value_bias")),
                          .output_bias = presence(family.setting("attention_output_bias"))};
  attention.kv_heads = kv_heads ? count(kv_heads, kMaxHeads) : attention.heads;
  if (attention.heads % attention.kv_heads != 0) {
    heads.expected(fmt::format("a multiple of the {} key-value heads", attention.kv_heads));
  }
  attention.head_dim = head_dim ? count(head_dim, kMaxHeadDim) : model.width / attention.heads;
  if (!head_dim && (model.width % attention.heads != 0 || attention.head_dim > kMaxHeadDim)) {
    heads.expected(fmt::format("a number that divides the width of {} into heads of at most {}", model.width,
                               kMaxHeadDim));
  }
  attention.scale =
      static_cast<float>(positive_or(family.setting("attention_scale"), 1 / std::sqrt(attention.head_dim)));
  if (!model.learned_positions)
    attention.rotary = read_rotary(family, attention.head_dim, model.context_length);
  return attention;
}

FeedForwardSpec read_feed_forward(const Family& family, int model_width) {
  const Field width = family.setting("feed_forward_width");
  const Field ratio = family.setting("feed_forward_ratio");
  return {.width = ratio && !width ? count(ratio, 64) * model_width : count(width, kMaxWidth),
          .activation =
              choose<Activation>(family.setting("activation"), {{"silu", Activation::silu},
                                                                {"swish", Activation::silu},
                                                                {"gelu", Activation::gelu_erf},
                                                                {"gelu_new", Activation::gelu_tanh},
                                                                {"gelu_fast", Activation::gelu_tanh},
                                                                {"gelu_pytorch_tanh", Activation::gelu_tanh},
                                                                {"relu", Activation::relu}}),
          .gated = flag(family.setting("gated")),
          .bias = presence(family.setting("feed_forward_bias"))};
}

void read_windows(const Family& family, std::vector<LayerSpec>& layers) {
  const Field size = family.setting("window");
  const Field use = family.setting("use_window");
  const int window =
      size && (!use.present() || flag(use)) ? static_cast<int>(size.integer(0, kMaxPositions)) : 0;
  const Field types = family.setting("layer_types");
  if (!types) {
    const Field first = family.setting("first_window_layer");
    for (size_t i = first ? first.integer(0, kMaxPositions) : 0; i < layers.size(); ++i) {
      layers[i].attention.window = window;
    }
    return;
  }
  const std::vector<Field> items = types.items();
  if (items.size() != layers.size()) types.expected(fmt::format("a list of {}", layers.size()));
  for (size_t i = 0; i < layers.size(); ++i) {
    if (!choose<bool>(items[i], {{"full_attention", false}, {"sliding_attention", true}})) continue;
    if (window == 0) items[i].reject("the sliding window is off; correct the file");
    layers[i].attention.window = window;
  }
}

}  // namespace

ModelSpec read_spec(const Family& family) {
  family.check_supported();
  const Field vocabulary = family.setting("vocabulary");
  ModelSpec model{
      .width = count(family.setting("width"), kMaxWidth),
      .vocabulary = vocabulary ? std::optional(count(vocabulary, kMaxWidth)) : std::nullopt,
      .context_length = count(family.setting("context_length"), kMaxPositions),
      .learned_positions = choose<bool>(family.setting("positions"), {{"rotary", false}, {"learned", true}}),
      .tied_head = presence(family.setting("tied_head")),
      .norm = {.kind = choose<Norm::Kind>(family.setting("norm"),
                                          {{"rms", Norm::Kind::rms}, {"layer", Norm::Kind::layer}}),
               .epsilon = static_cast<float>(positive(family.setting("norm_epsilon")))}};
  const LayerSpec layer{.attention = read_attention(family, model),
                        .feed_forward = read_feed_forward(family, model.width)};
  model.layers.assign(count(family.setting("layers"), kMaxLayers), layer);
  read_windows(family, model.layers);

  // Models that add YaRN to their settings often leave the stated context as it was.
  const std::optional<RotarySpec>& rotary = layer.attention.rotary;
  if (const auto* yarn = rotary ? std::get_if<YarnScaling>(&rotary->scaling) : nullptr) {
    model.context_length = static_cast<int>(
        std::clamp<double>(yarn->factor * yarn->original_context, model.context_length, kMaxPositions));
  }
  return model;
}

}  // namespace isotone
