#include "model/feed_forward.h"

#include <algorithm>
#include <array>

#include "base/arithmetic.h"
#include "model/setting_values.h"

namespace isotone {
namespace {

// The stated width is that of an ungated block with as many weights.
int adjust_width(const LayerSettings& layer, int stated) {
  const int width = std::max(2 * stated / 3, 1);
  const Field multiplier = layer.setting("feed_forward_multiplier");
  if (!multiplier) return width;
  const double scaled = std::clamp<double>(positive(multiplier) * width, 1, kMaxWidth);
  return round_up(static_cast<int>(scaled), count(layer.setting("feed_forward_multiple"), kMaxWidth));
}

}  // namespace

FeedForwardSpec read_feed_forward(const LayerSettings& layer, const ModelSpec& model) {
  const Field width = layer.setting("feed_forward_width");
  const Field ratio = layer.setting("feed_forward_ratio");
  FeedForwardSpec dense{.width = ratio && !width ? count(ratio, 64) * model.width : count(width, kMaxWidth),
                        .activation = activation_named(layer.setting("activation")),
                        .gated = flag(layer.setting("gated")),
                        .bias = presence(layer.setting("feed_forward_bias"))};
  if (flag(layer.setting("feed_forward_adjusted"))) dense.width = adjust_width(layer, dense.width);
  if (flag(layer.setting("double_width_with_shared_kv")) && layer.index >= count_kv_owners(layer.family)) {
    dense.width *= 2;
  }
  return dense;
}

ValueId lower_branch(Builder& builder, const FeedForwardSpec& dense, ValueId input) {
  const std::array<Projection, 2> projections{{{"gate", dense.width}, {"up", dense.width}}};
  Activate activate{.activation = dense.activation};
  if (dense.gated) {
    const std::vector<ValueId> projected = builder.project_each("gate_up", projections, input, dense.bias);
    activate.input = projected[0];
    activate.factor = projected[1];
  } else {
    activate.input = builder.project(projections[1], input, dense.bias);
  }
  return builder.project({"down", builder.spec().width}, builder.add("activation", activate), dense.bias);
}

}  // namespace isotone
