// An RDRR tensor's bytes as a matrix. They may lie in several shards, and quantised rows may be padded,
// transposed or cut across blocks.
#pragma once

#include <cstdint>
#include <vector>

#include "tensor/matrix.h"

namespace isotone {

// What is padded to whole blocks: each row, each row of the transpose, or only the end.
enum class RdrrLayout { row, column, flat };

struct RdrrStorage {
  // Throws on overflow.
  int64_t bytes() const;

  DType type = DType::f32;
  RdrrLayout layout = RdrrLayout::row;
  int64_t rows = 0;
  int64_t columns = 0;
};

// `spans`, joined, hold storage.bytes(). Rows of whole blocks keep their type. Q4_K rows of whole
// 32-value groups keep their codes, as Q4_1. Any other quantised matrix is decoded to f32.
Matrix make_rdrr_matrix(const RdrrStorage& storage, std::vector<FileBytes> spans);

}  // namespace isotone
