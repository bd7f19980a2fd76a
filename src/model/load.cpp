#include "model/load.h"

#include <algorithm>

#include "base/fail.h"
#include "base/overloaded.h"
#include "formats/checkpoint.h"
#include "formats/json_fields.h"
#include "model/family.h"
#include "model/lower.h"

namespace isotone {
namespace {

std::string describe_positions(const std::optional<RotarySpec>& rotary) {
  if (!rotary) return "learned";
  const std::string scaling = std::visit(
      Overloaded{
          [](const LinearScaling& linear) {
            return linear.factor == 1 ? "" : fmt::format(", linear scaling x{:g}", linear.factor);
          },
          [](const BandedScaling& banded) { return fmt::format(", banded scaling x{:g}", banded.factor); },
          [](const YarnScaling& yarn) { return fmt::format(", YaRN scaling x{:g}", yarn.factor); }},
      rotary->scaling);
  return fmt::format("rotary, base {}{}", rotary->theta, scaling);
}

std::vector<std::pair<std::string, std::string>> summarise(const ModelSpec& spec, const Program& program) {
  const AttentionSpec& attention = spec.layers[0].attention;
  const bool tied = std::none_of(program.weights.begin(), program.weights.end(),
                                 [](const Weight& weight) { return weight.role == Role::head; });
  std::vector<std::pair<std::string, std::string>> summary{
      {"layers", std::to_string(spec.layers.size())},
      {"width", std::to_string(spec.width)},
      {"feed-forward width", std::to_string(spec.layers[0].feed_forward.width)},
      {"heads", std::to_string(attention.heads)},
      {"key-value heads", std::to_string(attention.kv_heads)},
      {"head size", std::to_string(attention.head_dim)},
      {"positions", describe_positions(attention.rotary)},
      {"output head", tied ? "tied to the embedding" : "separate"}};
  int window = 0;
  int window_layers = 0;
  for (const LayerSpec& layer : spec.layers) {
    window = std::max(window, layer.attention.window);
    window_layers += layer.attention.window > 0 ? 1 : 0;
  }
  if (window > 0) {
    summary.emplace_back("sliding window",
                         fmt::format("{}, in {} of {} layers", window, window_layers, spec.layers.size()));
  }
  return summary;
}

}  // namespace

std::shared_ptr<const Checkpoint> open_model(const std::string& path) {
  return std::make_shared<const Checkpoint>(read_checkpoint(path));
}

void check_folder_settings(const std::string& folder) {
  const Checkpoint settings{.format = Checkpoint::Format::hugging_face,
                            .path = folder,
                            .metadata = read_json_fields(folder + "/config.json")};
  read_spec(Family(settings));
}

LoadedModel load_model(const Checkpoint& checkpoint, const ModelOptions& options) {
  const Quantizer quantizer(options.quantize);
  if (checkpoint.tensors.empty() && !checkpoint.metadata) fail("{}", checkpoint.why_no_tensors);
  // An unsupported family comes first: fetching or converting its weights would not help.
  const Family family(checkpoint);
  if (checkpoint.tensors.empty()) fail("{}", checkpoint.why_no_tensors);
  const ModelSpec spec = read_spec(family);
  TensorFinder tensors(checkpoint, family);
  LoadedModel model{.family = family.name(),
                    .context_length = spec.context_length,
                    .context_is_hard = spec.learned_positions,
                    .program = lower(spec, tensors, quantizer)};
  tensors.check_all_used();
  model.vocabulary = model.program.values[model.program.result].width;
  model.summary = summarise(spec, model.program);
  return model;
}

}  // namespace isotone
