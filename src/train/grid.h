// Rows of floats: a value or its gradient during a pass.
#pragma once

#include <algorithm>
#include <cstdint>

#include "backend/cpu/kernel_set.h"
#include "base/arithmetic.h"

namespace isotone::training {

// Products write whole chunks, and rows a large power of two apart would share cache sets.
constexpr int64_t stride_for(int64_t width) {
  const int64_t padded = round_up<int64_t>(width, cpu::kChunk);
  return padded % 128 == 0 ? padded + 16 : padded;
}

struct Grid {
  float* data = nullptr;  // null for one that is absent
  int width = 0;
  int rows = 0;

  explicit operator bool() const { return data != nullptr; }
  int64_t stride() const { return stride_for(width); }
  float* row(int64_t index) const { return data + index * stride(); }
  Grid slice(int first, int count) const { return {data == nullptr ? nullptr : row(first), width, count}; }
};

// Where an operation adds its part of a gradient.
struct Gradient : Grid {
  bool is_first = false;  // so the rows hold nothing yet

  // A row to add to. Call it once for each.
  float* open(int index) const {
    if (is_first) std::fill_n(row(index), width, 0.0F);
    return row(index);
  }
};

}  // namespace isotone::training
