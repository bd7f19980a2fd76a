// A model's description as GGUF's keys: the reverse of read_spec().
#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "convert/parts.h"

namespace isotone::convert {
namespace {

class SettingsWriter {
 public:
  SettingsWriter(const ModelSpec& spec, const GgufFamily& family, Output& output)
      : spec_(spec), family_(family), output_(output) {}

  void write(int vocabulary) {
    set("layers", static_cast<int>(spec_.layers.size()));
    if (spec_.prediction_layers > 0) set("prediction_layers", spec_.prediction_layers);
    set("width", spec_.width);
    set("vocabulary", vocabulary);
    set("context_length", spec_.context_length);
    set("norm_epsilon", spec_.norm.epsilon);
    set("segments", spec_.segments);
    if (spec_.embedding_multiplier != 1 && !family_.default_of("embedding_times_root_of_width"))
      set("embedding_multiplier", spec_.embedding_multiplier);
    if (spec_.residual_multiplier != 1) set("residual_multiplier", spec_.residual_multiplier);
    set("logit_divisor", 1 / spec_.logit_multiplier);
    set("logit_soft_cap", spec_.logit_soft_cap);
    set("layer_input_width", spec_.layer_inputs ? spec_.layer_inputs->width : 0);
    write_attention();
    write_layer_types();
    write_feed_forward();
    for (const LayerSpec& layer : spec_.layers) {
      if (const auto* net = std::get_if<DeltaNetSpec>(&layer.mixer)) write_delta_net(*net);
      if (const auto* convolution = std::get_if<ConvolutionSpec>(&layer.mixer))
        set("convolution_taps", convolution->taps);
      if (const auto* experts = std::get_if<ExpertsSpec>(&layer.feed_forward)) write_experts(*experts);
    }
  }

 private:
  // Does nothing where the family has no key. If that matters, the check of the file notices.
  void set(std::string_view setting, const GgufValue& value) {
    if (const std::string key = family_.key(setting); !key.empty()) output_.set(key, value);
  }

  template <class Read>
  auto of_layers(const Read& read) const {
    std::vector<decltype(read(spec_.layers[0]))> values;
    values.reserve(spec_.layers.size());
    for (const LayerSpec& layer : spec_.layers) values.push_back(read(layer));
    return values;
  }

  void set_for_layers(std::string_view setting, const std::vector<int>& values) {
    const bool same = std::count(values.begin(), values.end(), values[0]) == std::ssize(values);
    set(setting, same ? GgufValue(values[0]) : GgufValue(values));
  }

  // Values are as long as keys, but have a key of their own.
  void set_head_dim(std::string_view setting, int dim) {
    constexpr std::string_view kKeys = "key_length";
    std::string key = family_.key(setting);
    if (key.empty()) return;
    output_.set(key, dim);
    output_.set(key.replace(key.find(kKeys), kKeys.size(), "value_length"), dim);
  }

  void write_attention() {
    const AttentionSpec& usual = usual_attention(spec_);
    const AttentionSpec* local = first_attention(spec_, LayerType::sliding_attention);
    const auto attention_of = [&](const LayerSpec& layer) {
      const auto* own = std::get_if<AttentionSpec>(&layer.mixer);
      return own != nullptr ? own : &usual;
    };
    set_for_layers("heads", of_layers([&](const LayerSpec& layer) { return attention_of(layer)->heads; }));
    set_for_layers("kv_heads", of_layers([&](const LayerSpec& layer) {
                     return layer.type == LayerType::convolution ? 0 : attention_of(layer)->kv_heads;
                   }));
    set_head_dim("head_dim", usual.head_dim);
    set_head_dim("local_head_dim", (local != nullptr ? *local : usual).head_dim);
    if (usual.scale != static_cast<float>(1 / std::sqrt(usual.head_dim))) set("attention_scale", usual.scale);
    set("attention_soft_cap", usual.soft_cap);
    if (!usual.causal) output_.set(family_.architecture() + ".attention.causal", false);
    const std::vector<bool> shares =
        of_layers([&](const LayerSpec& layer) { return attention_of(layer)->shared_kv_layer.has_value(); });
    set("shared_kv_layers", static_cast<int>(std::count(shares.begin(), shares.end(), true)));
    if (family_.default_of("no_rope_period"))
      set("uses_rope",
          of_layers([&](const LayerSpec& layer) { return attention_of(layer)->rotary.has_value(); }));
  }

  // If every so many layers have full attention, and no other does; otherwise 0.
  int full_attention_period() const {
    const int layers = static_cast<int>(spec_.layers.size()) - spec_.prediction_layers;
    int period = 1;
    while (period <= layers && spec_.layers[period - 1].type != LayerType::full_attention) ++period;
    for (int layer = 0; layer < layers; ++layer) {
      if ((spec_.layers[layer].type == LayerType::full_attention) != ((layer + 1) % period == 0)) return 0;
    }
    return period;
  }

  void write_layer_types() {
    const std::vector<bool> slides =
        of_layers([](const LayerSpec& layer) { return layer.type == LayerType::sliding_attention; });
    const AttentionSpec* local = first_attention(spec_, LayerType::sliding_attention);
    const bool places_windows =
        !family_.key("window_layers").empty() ||
        (family_.default_of("full_attention_period") && !family_.default_of("other_layer_type"));
    if (places_windows || std::count(slides.begin(), slides.end(), false) == 0) {
      // A window that looks both ways is stated as its whole span.
      set("window", local == nullptr ? 0 : (local->causal ? local->window : 2 * (local->window - 1)));
    }
    set("window_layers", slides);
    if (const int period = full_attention_period(); period > 0 && !family_.writes("list_of_layers")) {
      set("full_attention_period", period);
    } else {
      set("other_layers",
          of_layers([](const LayerSpec& layer) { return layer.type != LayerType::full_attention; }));
    }
  }

  void write_feed_forward() {
    const auto* leading = std::get_if<FeedForwardSpec>(&spec_.layers[0].feed_forward);
    set_for_layers("feed_forward_width", of_layers([&](const LayerSpec& layer) {
                     const auto* experts = std::get_if<ExpertsSpec>(&layer.feed_forward);
                     if (experts == nullptr) return std::get<FeedForwardSpec>(layer.feed_forward).width;
                     if (experts->dense) return experts->dense->width;
                     return leading != nullptr ? leading->width : experts->width;
                   }));
    const std::vector<bool> routed = of_layers(
        [](const LayerSpec& layer) { return std::holds_alternative<ExpertsSpec>(layer.feed_forward); });
    const auto first = std::find(routed.begin(), routed.end(), true);
    if (first != routed.begin() && first != routed.end())
      set("first_expert_layer", static_cast<int>(first - routed.begin()));
  }

  void write_experts(const ExpertsSpec& experts) {
    set("experts", experts.count);
    set("active_experts", experts.routing.active);
    set("expert_width", experts.width);
    set("shared_expert_width", experts.shared_width);
    set("routing_normalised", experts.routing.normalise);
    if (experts.routing.scale != 1) set("routing_scale", experts.routing.scale);
    constexpr int kSigmoid = 2;
    if (experts.routing.scoring == Routing::Scoring::sigmoid)
      output_.set(family_.architecture() + ".expert_gating_func", kSigmoid);
  }

  void write_delta_net(const DeltaNetSpec& net) {
    set("convolution_taps", net.taps);
    set("delta_key_heads", net.key_heads);
    set("delta_key_dim", net.key_dim);
    set("delta_value_heads", net.value_heads);
    set("delta_value_width", net.value_heads * net.value_dim);
  }

  const ModelSpec& spec_;
  const GgufFamily& family_;
  Output& output_;
};

}  // namespace

const AttentionSpec* first_attention(const ModelSpec& spec, LayerType type) {
  for (const LayerSpec& layer : spec.layers) {
    if (layer.type == type) return std::get_if<AttentionSpec>(&layer.mixer);
  }
  return nullptr;
}

const AttentionSpec& usual_attention(const ModelSpec& spec) {
  for (const LayerType type : {LayerType::full_attention, LayerType::sliding_attention}) {
    if (const AttentionSpec* attention = first_attention(spec, type)) return *attention;
  }
  fail("a GGUF cannot describe a model without attention; use the model as it is");
}

void write_settings(const ModelSpec& spec, int vocabulary, const GgufFamily& family, Output& output) {
  output.set("general.architecture", family.architecture());
  output.set("general.type", std::string("model"));
  SettingsWriter(spec, family, output).write(vocabulary);
}

}  // namespace isotone::convert
