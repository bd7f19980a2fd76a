#include "model/rdrr_settings.h"

#include "model/overrides.h"
#include "model/setting_values.h"

namespace isotone {
namespace {

void set(Family& family, std::string name, FieldValue value) {
  family.override_setting(std::move(name), {std::move(value), "manifest.json"});
}

void apply_with_layer_pattern(const Field& inference, Family& family) {
  const Field pattern = inference["layerPattern"];
  const std::string_view type = pattern["type"] && !pattern["layerTypes"] ? pattern["type"].text() : "";
  if (type != "uniform" && type != "alternating") {
    apply_overrides(inference, family);
    if (type == "every_n" && !pattern["offset"]) set(family, "full_attention_offset", {int64_t{0}});
    return;
  }
  apply_override_fields(inference, family);
  if (type == "uniform") {
    set(family, "full_attention_period", {});
  } else {
    set(family, "full_attention_period", {int64_t{2}});
    set(family, "full_attention_offset",
        {choose<int64_t>(pattern["globalPattern"], {{"even", 0}, {"odd", 1}})});
  }
}

const Tensor* find_weight(const Checkpoint& checkpoint, const Family& family, std::string_view part,
                          int layer) {
  for (const std::string& stem : family.tensor_stems(part, layer)) {
    const auto found = checkpoint.tensors.find(stem + ".weight");
    if (found != checkpoint.tensors.end()) return &found->second;
  }
  return nullptr;
}

// moeConfig says neither which layers stay dense nor how wide a shared expert is.
void complete_experts(const Checkpoint& checkpoint, Family& family) {
  FieldValue::List dense_layers;
  for (int layer = 0; layer < count(family.setting("layers"), kMaxLayers); ++layer) {
    if (find_weight(checkpoint, family, "router", layer) == nullptr)
      dense_layers.emplace_back().data = int64_t{layer};
    const Tensor* shared = find_weight(checkpoint, family, "shared_up", layer);
    if (shared != nullptr && !shared->shape.empty()) set(family, "shared_expert_width", {shared->shape[0]});
  }
  set(family, "dense_layer_indices", {std::move(dense_layers)});
}

}  // namespace

void apply_rdrr_settings(const Checkpoint& checkpoint, Family& family) {
  const Field& manifest = checkpoint.metadata;
  for (const char* section : {"architecture", "inference"}) {
    if (!manifest[section].is_object()) manifest[section].expected("an object");
  }
  const Field inference = manifest["inference"];
  apply_with_layer_pattern(inference, family);
  if (manifest["moeConfig"]) complete_experts(checkpoint, family);
  if (inference["output"]["embeddingPostprocessor"]) set(family, "head", {false});
  // The three flags say which tensors exist. Without the two around the feed-forward, the norm that is
  // named post-attention comes before the feed-forward, as in most models.
  const Field norms = inference["normalization"];
  if (!flag_or_true(norms["preFeedforwardNorm"]) && !flag_or_true(norms["postFeedforwardNorm"])) {
    set(family, "post_attention_norm", {false});
    set(family, "feed_forward_norm", {true});
  }
}

}  // namespace isotone
