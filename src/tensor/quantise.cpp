// Rounds the scales and offsets that the search finds to what a format can store. Codes are chosen
// last, against the stored numbers.
#include "tensor/quantise.h"

#include <algorithm>
#include <cmath>

#include "tensor/group_search.h"
#include "tensor/half.h"

namespace isotone {
namespace {

constexpr uint16_t kF16NaN = 0x7E00;

// Subnormal steps are coarse, and a scale rounded down by one would clip much of its block.
uint16_t narrow_scale(float scale) {
  const uint16_t half = f32_to_f16(scale);
  const bool subnormal = (half & 0x7C00) == 0;
  return subnormal && std::abs(f16_to_f32(half)) < std::abs(scale) ? half + 1 : half;
}

bool is_finite(uint16_t half) { return (half & 0x7C00) != 0x7C00; }

// Each group is a block, with an f16 scale and offset of its own.
void quantise_small_blocks(const Scheme& scheme, std::span<const float> values, Quantised& result) {
  GroupSearch search;
  for (size_t first = 0; first * scheme.group < values.size(); first += kGroupLanes) {
    search.load(scheme, values.subspan(first * scheme.group));
    GroupFit fit = search.fit();
    for (int lane = 0; lane < kGroupLanes; ++lane) {
      const uint16_t scale = narrow_scale(fit.scale[lane]);
      const uint16_t offset = f32_to_f16(fit.offset[lane]);
      const bool sound = search.is_sound(lane) && is_finite(scale) && is_finite(offset);
      result.scale[first + lane] = sound ? scale : kF16NaN;
      result.offset[first + lane] = sound ? offset : 0;
      fit.scale[lane] = f16_to_f32(scale);
      fit.offset[lane] = f16_to_f32(offset);
    }
    search.write_codes(fit, &result.codes[first * scheme.group]);
  }
}

// The multiple of `unit` just below each target or, with `above`, the next.
GroupFloats adjacent_multiple(GroupFloats target, float unit, bool above, Range range) {
  GroupFloats multiple{};
  if (unit == 0) return multiple;
  const auto span = static_cast<float>(range.highest - range.lowest);
  for (int lane = 0; lane < kGroupLanes; ++lane) {
    const float position = target[lane] / unit - static_cast<float>(range.lowest) + (above ? 1.0F : 0.0F);
    multiple[lane] = static_cast<float>(static_cast<int>(std::clamp(position, 0.0F, span)) + range.lowest);
  }
  return multiple;
}

// Of the multiples around the ideal scale and offset, the pair with the least error.
GroupFit best_multiples(const Scheme& scheme, const GroupSearch& search, const GroupFit& ideal,
                        float scale_unit, float offset_unit) {
  const float middle_level = static_cast<float>(scheme.levels.highest) / 2;
  GroupFit best;
  GroupFloats least_error = GroupFloats{} + INFINITY;
  for (int choice = 0; choice < (offset_unit == 0 ? 2 : 4); ++choice) {
    const GroupFloats scale = adjacent_multiple(ideal.scale, scale_unit, choice % 2 == 1, scheme.multiples);
    // Rounding the scale must not move the middle of the levels.
    const GroupFloats target = (scale * scale_unit - ideal.scale) * middle_level - ideal.offset;
    const GroupFloats offset = adjacent_multiple(target, offset_unit, choice / 2 == 1, scheme.multiples);
    const GroupFloats error = search.error({scale * scale_unit, -offset * offset_unit});
    best.scale = error < least_error ? scale : best.scale;
    best.offset = error < least_error ? offset : best.offset;
    least_error = error < least_error ? error : least_error;
  }
  return best;
}

void quantise_large_block(const Scheme& scheme, std::span<const float> values, Quantised& result) {
  const int stride = kGroupLanes * scheme.group;
  const int parts = kLargestBlock / stride;
  std::array<GroupSearch, 4> searches;
  std::array<GroupFit, 4> fits;
  float extreme_scale = 0;
  float least_offset = 0;
  bool sound = true;
  for (int part = 0; part < parts; ++part) {
    searches[part].load(scheme, values.subspan(part * stride));
    const GroupFit& fit = fits[part] = searches[part].fit();
    for (int lane = 0; lane < kGroupLanes; ++lane) {
      if (std::abs(fit.scale[lane]) > std::abs(extreme_scale)) extreme_scale = fit.scale[lane];
      if (fit.offset[lane] < least_offset) least_offset = fit.offset[lane];
      sound = sound && searches[part].is_sound(lane);
    }
  }

  const Range range = scheme.multiples;
  const auto furthest = static_cast<float>(range.lowest < 0 ? range.lowest : range.highest);
  result.scale[0] = narrow_scale(extreme_scale / furthest);
  result.offset[0] = narrow_scale(-least_offset / furthest);
  if (!sound || !is_finite(result.scale[0]) || !is_finite(result.offset[0])) {
    result = {.scale = {kF16NaN}};
    return;
  }

  const float scale_unit = f16_to_f32(result.scale[0]);
  const float offset_unit = f16_to_f32(result.offset[0]);
  for (int part = 0; part < parts; ++part) {
    const GroupFit best = best_multiples(scheme, searches[part], fits[part], scale_unit, offset_unit);
    for (int lane = 0; lane < kGroupLanes; ++lane) {
      result.scale_codes[part * kGroupLanes + lane] = static_cast<int>(best.scale[lane]) - range.lowest;
      result.offset_codes[part * kGroupLanes + lane] = static_cast<int>(best.offset[lane]);
    }
    searches[part].write_codes({best.scale * scale_unit, -best.offset * offset_unit},
                               &result.codes[part * stride]);
  }
}

}  // namespace

void quantise(const Scheme& scheme, std::span<const float> values, Quantised& result) {
  if (scheme.multiples.highest == 0) {
    quantise_small_blocks(scheme, values, result);
  } else {
    quantise_large_block(scheme, values, result);
  }
}

}  // namespace isotone
