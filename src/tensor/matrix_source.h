// Where a matrix's rows come from. A reader whose files hold rows in a way of their own derives from it.
#pragma once

#include <optional>
#include <utility>

#include "tensor/matrix.h"

namespace isotone {

class Matrix::Source {
 public:
  static Matrix make_matrix(DType type, int64_t rows, int64_t columns, std::shared_ptr<const Source> source) {
    return {type, rows, columns, std::move(source)};
  }

  virtual ~Source() = default;
  // As Matrix's own two.
  virtual std::span<const std::byte> read(int64_t first, int64_t count,
                                          std::vector<std::byte>& scratch) const = 0;
  virtual void release(int64_t first, int64_t count) const = 0;
  // Where read() rounds what is stored, the rows without that rounding. Conversions start from them.
  virtual std::optional<Matrix> exact() const { return std::nullopt; }
};

}  // namespace isotone
