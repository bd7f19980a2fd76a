#include "model/feed_forward.h"

#include <array>

#include "model/setting_values.h"

namespace isotone {

FeedForwardSpec read_feed_forward(const LayerSettings& layer, const ModelSpec& model) {
  const Field width = layer.setting("feed_forward_width");
  const Field ratio = layer.setting("feed_forward_ratio");
  FeedForwardSpec dense{.width = ratio && !width ? count(ratio, 64) * model.width : count(width, kMaxWidth),
                        .activation = activation_named(layer.setting("activation")),
                        .gated = flag(layer.setting("gated")),
                        .bias = presence(layer.setting("feed_forward_bias"))};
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
