// Where a matrix's rows come from. A reader whose files hold rows in a way of their own derives from it.
#pragma once

#include <optional>
#include <utility>

#include "tensor/matrix.h"

namespace isotone {

// How a file's bytes are reached. A copy leaves no page of the file resident, and its failure is an Error.
enum class FileAccess { mapped, copied };

class Matrix::Source {
 public:
  // Matrix::read(), with a choice of access.
  static std::span<const std::byte> read_rows(const Matrix& matrix, int64_t first, int64_t count,
                                              std::vector<std::byte>& scratch, FileAccess access) {
    return matrix.source_->read(matrix.first_row_ + first, count, scratch, access);
  }
  // Where the rows are, if they are plain bytes of one file.
  static std::optional<FileBytes> locate_rows(const Matrix& matrix, int64_t first, int64_t count) {
    return matrix.source_->locate(matrix.first_row_ + first, count);
  }
  // Whether each row is spread through the stored tensor, so that reading one reads them all.
  static bool is_scattered(const Matrix& matrix) { return matrix.source_->scatters(); }
  static Matrix make_matrix(DType type, int64_t rows, int64_t columns, std::shared_ptr<const Source> source) {
    return {type, rows, columns, std::move(source)};
  }

  virtual ~Source() = default;
  // As Matrix's own two.
  virtual std::span<const std::byte> read(int64_t first, int64_t count, std::vector<std::byte>& scratch,
                                          FileAccess access) const = 0;
  virtual void release(int64_t first, int64_t count) const = 0;
  virtual std::optional<FileBytes> locate(int64_t /*first*/, int64_t /*count*/) const { return std::nullopt; }
  virtual bool scatters() const { return false; }
  // Where read() rounds what is stored, the rows without that rounding. Conversions start from them.
  virtual std::optional<Matrix> exact() const { return std::nullopt; }
};

}  // namespace isotone
