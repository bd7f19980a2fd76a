#include "model/layer_types.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "model/family.h"
#include "model/setting_values.h"

namespace isotone {
namespace {

using enum LayerType;

LayerType type_named(const Field& name) {
  return choose<LayerType>(name, {{"full_attention", full_attention},
                                  {"sliding_attention", sliding_attention},
                                  {"linear_attention", linear_attention},
                                  {"conv", convolution}});
}

// What the family's layers are when they are not full attention.
LayerType other_type(const Family& family) {
  const Field name = family.setting("other_layer_type");
  return name ? type_named(name) : sliding_attention;
}

std::vector<LayerType> read_names(const Family& family, const Field& list, size_t layers) {
  const std::vector<Field> names = list.items();
  if (names.size() != layers) list.expected(fmt::format("a list of {}", layers));
  std::vector<LayerType> types;
  for (const Field& name : names) {
    types.push_back(type_named(name));
    if (types.back() == sliding_attention && read_window(family) == 0 && !family.is_overridden("window")) {
      name.reject(name.is_setting() ? "the model has no window; set attention.slidingWindow too"
                                    : "the sliding window is off; correct the file");
    }
    if (types.back() > sliding_attention && types.back() != other_type(family)) {
      name.reject(fmt::format("a {} model has no such layers; correct it", family.name()));
    }
  }
  return types;
}

// Unset if the checkpoint has neither a list of numbers nor a period.
std::optional<bool> is_full_attention(const Family& family, int layer) {
  if (const Field list = family.setting("attention_layers"); list.is_array()) {
    return list.item(layer).number() != 0;
  }
  if (const Field list = family.setting("other_layers"); list.is_array()) return !flag(list.item(layer));
  if (const Field list = family.setting("attention_layer_indices")) return lists_layer(list, layer);
  const Field period = family.setting("full_attention_period");
  if (!period) {
    const Field other_period = family.setting("other_layer_period");
    if (!other_period) return std::nullopt;
    return (layer + 1) % count(other_period, kMaxLayers) != 0;
  }
  const int length = count(period, kMaxLayers);
  const Field offset = family.setting("full_attention_offset");
  return layer % length == (offset ? offset.integer(0, length - 1) : length - 1);
}

std::vector<LayerType> read_stated_types(const Family& family) {
  const int layers = count(family.setting("layers"), kMaxLayers);
  if (const Field names = family.setting("layer_types")) return read_names(family, names, layers);
  const LayerType other = other_type(family);
  const bool all_full =
      other == sliding_attention && read_window(family) == 0 && !family.is_overridden("window");
  if (all_full && family.is_overridden("full_attention_period")) {
    const Field period = family.setting("full_attention_period");
    if (count(period, kMaxLayers) > 1)
      period.reject("the model has no window; set attention.slidingWindow too");
  }
  // Where the window is switched off, the settings that would place it mean nothing.
  if (!flag_or_true(family.setting("use_window")) && !family.is_overridden("full_attention_period")) {
    return std::vector<LayerType>(layers, full_attention);
  }
  const int first_window_layer = count_or_zero(family.setting("first_window_layer"), kMaxPositions);
  std::vector<LayerType> types;
  const Field window_layers = family.setting("window_layers");  // where they are a third kind
  for (int layer = 0; layer < layers; ++layer) {
    if (window_layers && flag(window_layers.item(layer))) {
      types.push_back(sliding_attention);
      continue;
    }
    const bool full =
        is_full_attention(family, layer)
            .value_or(other != sliding_attention || read_window(family) == 0 || layer < first_window_layer);
    types.push_back(full || all_full ? full_attention : other);
  }
  return types;
}

}  // namespace

int read_window(const Family& family) {
  const bool on = family.is_overridden("window") || flag_or_true(family.setting("use_window"));
  return on ? count_or_zero(family.setting("window"), kMaxPositions) : 0;
}

int count_kv_owners(const Family& family) {
  const int layers = count(family.setting("layers"), kMaxLayers);
  return layers - count_or_zero(family.setting("shared_kv_layers"), layers - 1);
}

std::vector<LayerType> read_layer_types(const Family& family) {
  std::vector<LayerType> types = read_stated_types(family);
  if (flag(family.setting("last_layer_is_full_attention"))) types.back() = full_attention;
  // A window that is given to a model without window layers is meant for all its attention.
  if (family.is_overridden("window") && read_window(family) > 0 && !family.is_overridden("layer_types") &&
      std::count(types.begin(), types.end(), sliding_attention) == 0) {
    std::replace(types.begin(), types.end(), full_attention, sliding_attention);
  }
  return types;
}

}  // namespace isotone
