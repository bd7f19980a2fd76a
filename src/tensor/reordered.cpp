#include "tensor/reordered.h"

#include <cstring>
#include <utility>

#include "tensor/matrix_source.h"

namespace isotone {
namespace {

class ReorderedRows final : public Matrix::Source {
 public:
  ReorderedRows(Matrix inner, std::vector<int64_t> order)
      : inner_(std::move(inner)), order_(std::move(order)) {}

  std::span<const std::byte> read(int64_t first, int64_t count, std::vector<std::byte>& scratch,
                                  FileAccess access) const override {
    std::vector<std::byte> inner_scratch;
    scratch.clear();
    for (const int64_t row : std::span(order_).subspan(first, count)) {
      const std::span<const std::byte> bytes = read_rows(inner_, row, 1, inner_scratch, access);
      scratch.insert(scratch.end(), bytes.begin(), bytes.end());
    }
    return scratch;
  }
  // Every row has its turn, if not with the rows that were read.
  void release(int64_t first, int64_t count) const override { inner_.release(first, count); }

 private:
  Matrix inner_;
  std::vector<int64_t> order_;
};

class ReorderedColumns final : public Matrix::Source {
 public:
  ReorderedColumns(const Matrix& inner, std::vector<int64_t> order)
      : inner_(inner.converted(DType::f32)), order_(std::move(order)) {}

  std::span<const std::byte> read(int64_t first, int64_t count, std::vector<std::byte>& scratch,
                                  FileAccess access) const override {
    std::vector<std::byte> inner_scratch;
    const std::byte* source = read_rows(inner_, first, count, inner_scratch, access).data();
    scratch.resize(count * inner_.row_bytes());
    for (std::byte* place = scratch.data(); place != scratch.data() + scratch.size();
         source += inner_.row_bytes()) {
      for (const int64_t column : order_) {
        std::memcpy(place, source + column * sizeof(float), sizeof(float));
        place += sizeof(float);
      }
    }
    return scratch;
  }
  void release(int64_t first, int64_t count) const override { inner_.release(first, count); }

 private:
  Matrix inner_;
  std::vector<int64_t> order_;
};

}  // namespace

Matrix reorder_rows(const Matrix& matrix, std::vector<int64_t> order) {
  return Matrix::Source::make_matrix(matrix.type(), matrix.rows(), matrix.columns(),
                                     std::make_shared<ReorderedRows>(matrix, std::move(order)));
}

Matrix reorder_columns(const Matrix& matrix, std::vector<int64_t> order) {
  return Matrix::Source::make_matrix(DType::f32, matrix.rows(), matrix.columns(),
                                     std::make_shared<ReorderedColumns>(matrix, std::move(order)));
}

}  // namespace isotone
