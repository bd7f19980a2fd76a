#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "model/rotary.h"
#include "model/setting_values.h"

namespace isotone {
namespace {

YarnScaling read_yarn(const LayerSettings& layer, int context_length, int original_context) {
  const Field factor = layer.setting("rope_factor");
  YarnScaling yarn{
      .factor = factor.present() && !factor ? 1.0 * context_length / original_context : positive(factor),
      .original_context = original_context,
      .beta_slow = positive_or(layer.setting("yarn_beta_slow"), 1),
      .beta_fast = positive_or(layer.setting("yarn_beta_fast"), 32),
      .truncate = flag_or_true(layer.setting("yarn_truncate"))};
  const auto magnitude = [&](double weight) {
    return 0.1 * weight * std::log(std::max(yarn.factor, 1.0)) + 1;
  };
  const double mscale = positive_or(layer.setting("yarn_mscale"), 0);
  const double mscale_all_dim = positive_or(layer.setting("yarn_mscale_all_dim"), 0);
  const bool ratio = mscale > 0 && mscale_all_dim > 0;
  yarn.magnitude = positive_or(layer.setting("yarn_magnitude"),
                               ratio ? magnitude(mscale) / magnitude(mscale_all_dim) : magnitude(1));
  return yarn;
}

BandedScaling read_banded(const LayerSettings& layer, int original_context) {
  const Field high = layer.setting("rope_high_frequency_factor");
  const BandedScaling banded{.factor = positive(layer.setting("rope_factor")),
                             .original_context = original_context,
                             .low_turns = positive(layer.setting("rope_low_frequency_factor")),
                             .high_turns = positive(high)};
  if (banded.high_turns < banded.low_turns) high.expected(fmt::format("at least {}", banded.low_turns));
  return banded;
}

// One list serves every position, so that a token's result does not depend on how many follow it.
ListedScaling read_listed(const LayerSettings& layer, const ModelSpec& model, int original_context,
                          int pairs) {
  ListedScaling listed{.original_context = original_context,
                       .long_context = model.context_in_use > original_context};
  if (flag(layer.setting("rope_factors_are_tensors"))) {
    listed.magnitude = positive_or(layer.setting("listed_magnitude"), 1);
    return listed;
  }
  const Field list = layer.family.setting(listed.long_context ? "rope_long_factors" : "rope_short_factors");
  const std::vector<Field> factors = list.items();
  if (std::ssize(factors) != pairs) list.expected(fmt::format("a list of {}", pairs));
  for (const Field& factor : factors) listed.factors.push_back(static_cast<float>(positive(factor)));
  const double stretch =
      positive_or(layer.setting("rope_factor"), 1.0 * model.context_length / original_context);
  listed.magnitude =
      positive_or(layer.setting("listed_magnitude"),
                  std::sqrt(1 + std::log(std::max(stretch, 1.0)) / std::log(std::max(original_context, 2))));
  return listed;
}

// A fraction either shortens the part of the head that forms pairs, or stills the slowest pairs.
void read_extent(const LayerSettings& layer, int head_dim, bool proportional, RotarySpec& rotary) {
  const Field dim = layer.setting("rope_dim");
  const Field fraction = layer.setting("rope_fraction");
  rotary.dim = dim && !fraction ? count(dim, head_dim) : head_dim;
  if (rotary.dim % 2 != 0 && !fraction) (dim ? dim : layer.setting("head_dim")).expected("an even number");
  if (!fraction) return;
  const int turning = static_cast<int>(std::clamp(fraction.number(), 0.0, 2.0) * head_dim);
  if (turning < 2 || turning > head_dim || (proportional ? head_dim : turning) % 2 != 0) {
    fraction.expected(fmt::format("a fraction that gives an even number of a head's {} elements", head_dim));
  }
  if (proportional) {
    rotary.still_pairs = head_dim / 2 - turning / 2;
  } else {
    rotary.dim = turning;
  }
}

// That means linear scaling, except in window layers that have a scaling of their own.
bool overrides_only_the_factor(const LayerSettings& layer) {
  const std::string factor = layer.resolve("rope_factor");
  const std::string type = layer.resolve("rope_type");
  return layer.family.is_overridden(factor) && !layer.family.is_overridden(type) &&
         (factor != "rope_factor" || type == "rope_type");
}

bool has_rotary(const LayerSettings& layer) {
  if (const Field used = layer.setting("uses_rope")) return flag(used);
  const int period = count_or_zero(layer.setting("no_rope_period"), kMaxLayers);
  return period == 0 || (layer.index + 1) % period != 0;
}

}  // namespace

std::optional<RotarySpec> read_rotary(const LayerSettings& layer, const ModelSpec& model, int head_dim) {
  if (!has_rotary(layer)) return std::nullopt;
  const Field theta = layer.setting("rope_theta");
  RotarySpec rotary{.theta = positive(theta)};
  if (rotary.theta <= 1) theta.expected("a number above 1");
  if (const Field pairing = layer.setting("rope_pairing")) {
    rotary.pairing = choose<Rotary::Pairing>(
        pairing, {{"halves", Rotary::Pairing::halves}, {"adjacent", Rotary::Pairing::adjacent}});
  }
  const Field type = layer.setting("rope_type");
  const std::string_view kind = type ? layer.family.translate(layer.resolve("rope_type"), type) : "none";
  const bool proportional = flag(layer.setting("rope_is_proportional"));
  read_extent(layer, head_dim, proportional, rotary);

  // A tensor of divisors is the stored form of a scaling or of a proportion, so overriding that replaces it.
  const bool replaced =
      layer.family.is_overridden(layer.resolve(proportional ? "rope_fraction" : "rope_type"));
  if (!replaced && flag_or_true(layer.setting("rope_divisors"))) rotary.divisors = "rope_divisors";

  const auto original_context = [&] {
    const Field original = layer.setting("rope_original_context");

    return original ? count(original, kMaxPositions) : model.context_length;
  };
  if (kind == "proportional" || (kind == "none" && overrides_only_the_factor(layer))) {
    rotary.scaling = LinearScaling{positive_or(layer.setting("rope_factor"), 1)};
  } else if (!type) {
    const Field factor = layer.setting("rope_factor");
    if (factor && factor.number() != 1) factor.reject("no type of scaling is given; correct the file");
  } else if (kind == "linear") {
    const Field factor = layer.setting("rope_factor");
    rotary.scaling = LinearScaling{factor.number() == 0 ? 1 : positive(factor)};
  } else if (kind == "banded") {
    rotary.scaling = read_banded(layer, original_context());
  } else if (kind == "yarn") {
    rotary.scaling = read_yarn(layer, model.context_length, original_context());
  } else if (kind == "listed") {
    const ListedScaling listed = read_listed(layer, model, original_context(), rotary.dim / 2);
    rotary.divisors = listed.long_context ? "rope_long_factors" : "rope_short_factors";
    // A file without the tensors has no magnitude either, and no scaling.
    if (!listed.factors.empty() || layer.setting("listed_magnitude")) rotary.scaling = listed;
  }
  return rotary;
}

}  // namespace isotone
