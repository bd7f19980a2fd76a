// Where a value lives during a step. Its writer leaves it in each form that a reader wants: as f32,
// and encoded for the products that read it, so that encoding needs no pass of its own.
#pragma once

#include <cstdint>
#include <vector>

#include "backend/cpu/kernel_set.h"

namespace isotone::cpu {

struct Operand {
  Encoding encoding;
  std::byte* data = nullptr;
};

struct Buffer {
  int width = 0;
  int rows = 0;  // in this step
  bool keeps_floats = false;
  float* floats = nullptr;  // [rows, width]
  std::vector<Operand> operands;

  float* row(int index) const { return floats + int64_t{index} * width; }

  // Where to compute a row's columns from `first` on, before commit().
  float* place(int index, int first, float* scratch) const {
    return keeps_floats ? row(index) + first : scratch;
  }

  // `first` is a multiple of kChunk, and so is `count` unless it ends the row.
  void commit(int index, int first, int count, const float* values) const {
    for (const Operand& operand : operands) {
      if (!operand.encoding.whole_rows)
        operand.encoding.encode(values, first, count, operand.data, index, rows);
    }
  }

  // Asks for an encoded form, and gives its index in `operands`. One of whole rows is left to its reader, who
  // makes it from the floats.
  int want(const Encoding& encoding) {
    keeps_floats = keeps_floats || encoding.whole_rows;
    int index = 0;
    while (index < std::ssize(operands) && operands[index].encoding.encode != encoding.encode) ++index;
    if (index == std::ssize(operands)) operands.push_back({.encoding = encoding});
    return index;
  }
};

}  // namespace isotone::cpu
