#include "model/summary.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/overloaded.h"

namespace isotone {
namespace {

// Where layers differ, a row lists each of its values once.
class Summary {
 public:
  template <class T>
  void add(std::string_view label, const T& value) {
    auto row =
        std::find_if(rows_.begin(), rows_.end(), [&](const Row& other) { return other.first == label; });
    if (row == rows_.end()) row = rows_.insert(row, {std::string(label), {}});
    const std::string text = fmt::format("{}", value);
    if (std::count(row->second.begin(), row->second.end(), text) == 0) row->second.push_back(text);
  }

  std::vector<std::pair<std::string, std::string>> lines() const {
    std::vector<std::pair<std::string, std::string>> lines;
    for (const auto& [label, values] : rows_) {
      std::string& text = lines.emplace_back(label, "").second;
      for (const std::string& value : values) text += (text.empty() ? "" : "; ") + value;
    }
    return lines;
  }

 private:
  using Row = std::pair<std::string, std::vector<std::string>>;
  std::vector<Row> rows_;
};

std::string describe(const RotarySpec& rotary) {
  const std::string scaling = std::visit(
      Overloaded{
          [](const LinearScaling& linear) {
            return linear.factor == 1 ? "" : fmt::format(", linear scaling x{:g}", linear.factor);
          },
          [](const BandedScaling& banded) { return fmt::format(", banded scaling x{:g}", banded.factor); },
          [](const YarnScaling& yarn) { return fmt::format(", YaRN scaling x{:g}", yarn.factor); },
          [](const ListedScaling& listed) {
            return fmt::format(", LongRoPE's {} factors", listed.long_context ? "long" : "short");
          }},
      rotary.scaling);
  return fmt::format("rotary, base {}{}", rotary.theta, scaling);
}

std::string in_layers(const ModelSpec& spec, LayerType type) {
  const auto layers = std::count_if(spec.layers.begin(), spec.layers.end(),
                                    [&](const LayerSpec& layer) { return layer.type == type; });
  return fmt::format("in {} of {} layers", layers, spec.layers.size());
}

void add_layer(Summary& summary, const ModelSpec& spec, const LayerSpec& layer) {
  if (const auto* dense = std::get_if<FeedForwardSpec>(&layer.feed_forward)) {
    summary.add("feed-forward width", dense->width);
  }
  if (const auto* experts = std::get_if<ExpertsSpec>(&layer.feed_forward)) {
    summary.add("experts", fmt::format("{} of width {}, {} active", experts->count, experts->width,
                                       experts->routing.active));
    if (experts->shared_width > 0) summary.add("shared expert width", experts->shared_width);
  }
  if (const auto* net = std::get_if<DeltaNetSpec>(&layer.mixer)) {
    summary.add("delta net", fmt::format("{} heads of {} x {}, {}", net->value_heads, net->key_dim,
                                         net->value_dim, in_layers(spec, layer.type)));
  }
  if (const auto* convolution = std::get_if<ConvolutionSpec>(&layer.mixer)) {
    summary.add("convolution", fmt::format("{} taps, {}", convolution->taps, in_layers(spec, layer.type)));
  }
  if (const auto* attention = std::get_if<AttentionSpec>(&layer.mixer)) {
    summary.add("heads", attention->heads);
    summary.add("key-value heads", attention->kv_heads);
    summary.add("head size", attention->head_dim);
    summary.add("positions", attention->rotary ? describe(*attention->rotary)
                                               : (spec.learned_positions ? "learned" : "none"));
  }
}

}  // namespace

std::vector<std::pair<std::string, std::string>> summarise(const ModelSpec& spec, const Program& program) {
  Summary summary;
  summary.add("layers", spec.layers.size());
  summary.add("width", spec.width);
  int window = 0;
  int window_layers = 0;
  for (const LayerSpec& layer : spec.layers) {
    add_layer(summary, spec, layer);
    const auto* attention = std::get_if<AttentionSpec>(&layer.mixer);
    if (attention == nullptr || attention->window == 0) continue;
    window = attention->window;
    ++window_layers;
  }
  const bool tied = std::none_of(program.weights.begin(), program.weights.end(),
                                 [](const Weight& weight) { return weight.role == Role::head; });
  if (spec.head) summary.add("output head", tied ? "tied to the embedding" : "separate");
  if (window > 0) {
    summary.add("sliding window",
                fmt::format("{}, in {} of {} layers", window, window_layers, spec.layers.size()));
  }
  return summary.lines();
}

}  // namespace isotone
