// Writes one head's key and value into the cache.
#pragma once

#include "backend/cpu/kernel_set.h"
#include "backend/cpu/kernels/math.h"
#include "program/step.h"
#include "tensor/half.h"

namespace isotone::cpu {
namespace {

ISOTONE_INLINE void store_elements(float* at, Floats value) { store(at, value); }
ISOTONE_INLINE void store_elements(uint16_t* at, Floats value) { store_halves(at, value); }

// The bits of the largest magnitude; NaN is above infinity.
ISOTONE_INLINE int32_t largest_bits(const float* values, int count) {
  Ints largest{};
  for (int i = 0; i < count; i += kLanes)
    largest = max(largest, as<Ints>(load_up_to(values + i, count - i)) & 0x7FFFFFFF);
  return max_lane(largest);
}

template <class Element>
bool store_head_as(const HeadCache& cache, int32_t block, int slot, const float* key, const float* value) {
  const int dim = cache.head_dim;
  const int32_t largest = greater(largest_bits(key, dim), largest_bits(value, dim));
  const bool finite = largest < as<int32_t>(sizeof(Element) == 2 ? kF16Overflow : kInfinity);
  // Attention multiplies masked values by zero, so values must be finite. A head that is not gets a
  // NaN key instead, which spoils exactly the queries that may see it.
  auto* keys = reinterpret_cast<Element*>(cache.base + block * cache.block_stride);
  Element* values = keys + dim * kBlockPositions + slot * cache.padded_dim;
  for (int i = 0; i < dim; i += kLanes) {
    store_elements(values + i, finite ? load_up_to(value + i, dim - i) : Floats{});
    Element lanes[kLanes];
    store_elements(lanes, finite ? load_up_to(key + i, dim - i) : splat(__builtin_nanf("")));
    for (int lane = 0; lane < lesser(kLanes, dim - i); ++lane)
      keys[(i + lane) * kBlockPositions + slot] = lanes[lane];
  }
  return finite || sizeof(Element) == 4 || largest > as<int32_t>(kInfinity);
}

inline bool store_head(const HeadCache& cache, int32_t block, int slot, const float* key,
                       const float* value) {
  return cache.f32 ? store_head_as<float>(cache, block, slot, key, value)
                   : store_head_as<uint16_t>(cache, block, slot, key, value);
}

}  // namespace
}  // namespace isotone::cpu
