// A matrix with its rows or columns in another order. Like any Matrix, it costs nothing until it is read.
#pragma once

#include <cstdint>
#include <vector>

#include "tensor/matrix.h"

namespace isotone {

// Row i of the result is row order[i] of `matrix`, in the same type.
Matrix reorder_rows(const Matrix& matrix, std::vector<int64_t> order);
// The same for columns, in f32.
Matrix reorder_columns(const Matrix& matrix, std::vector<int64_t> order);

}  // namespace isotone
