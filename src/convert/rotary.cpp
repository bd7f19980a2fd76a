// A rotary encoding as GGUF has it: keys for the usual scalings, and a tensor of divisors for the rest.
#include "model/rotary.h"

#include "convert/parts.h"

namespace isotone::convert {
namespace {

const RotarySpec* first_rotary(const ModelSpec& spec, LayerType type) {
  for (const LayerSpec& layer : spec.layers) {
    const auto* attention = std::get_if<AttentionSpec>(&layer.mixer);
    if (layer.type == type && attention != nullptr && attention->rotary) return &*attention->rotary;
  }
  return nullptr;
}

const RotarySpec* usual_rotary(const ModelSpec& spec) {
  const RotarySpec* full = first_rotary(spec, LayerType::full_attention);
  return full != nullptr ? full : first_rotary(spec, LayerType::sliding_attention);
}

void write_divisors(const RotarySpec& rotary, const GgufFamily& family, Output& output) {
  constexpr float kStill = 1e30F;
  RotarySpec plain = rotary;
  plain.still_pairs = 0;
  if (std::holds_alternative<BandedScaling>(rotary.scaling)) plain.scaling = LinearScaling{};
  std::vector<float> divisors = make_rotary(plain).frequencies;
  const std::vector<float> wanted = make_rotary(rotary).frequencies;
  for (size_t pair = 0; pair < wanted.size(); ++pair)
    divisors[pair] = wanted[pair] == 0 ? kStill : divisors[pair] / wanted[pair];
  output.add_floats(family.stem("rope_divisors") + ".weight", {std::ssize(divisors)}, divisors);
}

void write_yarn(const YarnScaling& yarn, const GgufFamily& family, Output& output) {
  output.set(family.key("rope_type"), std::string("yarn"));
  output.set(family.key("rope_factor"), static_cast<float>(yarn.factor));
  output.set(family.key("rope_original_context"), yarn.original_context);
  output.set(family.key("yarn_beta_fast"), static_cast<float>(yarn.beta_fast));
  output.set(family.key("yarn_beta_slow"), static_cast<float>(yarn.beta_slow));
  output.set(family.key("yarn_truncate"), yarn.truncate);
}

void write_listed(const ListedScaling& listed, const GgufFamily& family, Output& output) {
  const char* part = listed.long_context ? "rope_long_factors" : "rope_short_factors";
  output.add_floats(family.stem(part) + ".weight", {std::ssize(listed.factors)}, listed.factors);
  output.set(family.key("rope_original_context"), listed.original_context);
  output.set(family.key("listed_magnitude"), static_cast<float>(listed.magnitude));
}

}  // namespace

void write_rotary(const ModelSpec& spec, const ModelSpec& for_long, const GgufFamily& family,
                  Output& output) {
  const RotarySpec* rotary = usual_rotary(spec);
  if (rotary == nullptr) return;
  output.set(family.key("rope_dim"), rotary->dim);
  output.set(family.key("rope_theta"), static_cast<float>(rotary->theta));
  if (const RotarySpec* local = first_rotary(spec, LayerType::sliding_attention)) {
    if (const std::string key = family.key("local_rope_dim"); !key.empty()) output.set(key, local->dim);
    if (const std::string key = family.key("local_rope_theta"); !key.empty())
      output.set(key, static_cast<float>(local->theta));
  }
  // The pairs that time, height and width take in turn. Text has the same position in all three.
  if (const int pairs = rotary->dim / 2; family.allows("{}.rope.dimension_sections"))
    output.set(family.architecture() + ".rope.dimension_sections",
               std::vector<int>{(pairs + 2) / 3, (pairs + 1) / 3, pairs / 3, 0});

  if (const auto* linear = std::get_if<LinearScaling>(&rotary->scaling);
      linear != nullptr && linear->factor != 1) {
    output.set(family.key("rope_type"), std::string("linear"));
    output.set(family.key("rope_factor"), static_cast<float>(linear->factor));
  }
  if (const auto* yarn = std::get_if<YarnScaling>(&rotary->scaling)) write_yarn(*yarn, family, output);
  if (const auto* listed = std::get_if<ListedScaling>(&rotary->scaling)) {
    write_listed(*listed, family, output);
    write_listed(std::get<ListedScaling>(usual_rotary(for_long)->scaling), family, output);
  }
  if (std::holds_alternative<BandedScaling>(rotary->scaling) || rotary->still_pairs > 0 ||
      family.default_of("rope_is_proportional"))
    write_divisors(*rotary, family, output);
}

}  // namespace isotone::convert
