#include "tensor/matrix.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "system/mapped_file.h"
#include "tensor/codec.h"
#include "tensor/matrix_source.h"

namespace isotone {

using Bytes = std::span<const std::byte>;

namespace {

// Rows that lie in a file or, without one, in `owned`.
class Stored final : public Matrix::Source {
 public:
  Stored(int64_t row_bytes, Bytes bytes, std::shared_ptr<const MappedFile> file)
      : row_bytes_(row_bytes), bytes_(bytes), file_(std::move(file)) {}
  Stored(int64_t row_bytes, std::vector<std::byte> owned)
      : row_bytes_(row_bytes), owned_(std::move(owned)), bytes_(owned_) {}

  Bytes read(int64_t first, int64_t count, std::vector<std::byte>& scratch,
             FileAccess access) const override {
    const Bytes part = rows(first, count);
    if (!file_ || access == FileAccess::mapped) return part;
    scratch.resize(part.size());
    file_->copy(part, scratch.data());
    return scratch;
  }
  std::optional<FileBytes> locate(int64_t first, int64_t count) const override {
    if (!file_) return std::nullopt;
    return FileBytes{rows(first, count), file_};
  }
  void release(int64_t first, int64_t count) const override {
    if (file_) file_->release(rows(first, count));
  }

 private:
  Bytes rows(int64_t first, int64_t count) const {
    return bytes_.subspan(first * row_bytes_, count * row_bytes_);
  }

  int64_t row_bytes_;
  std::vector<std::byte> owned_;
  Bytes bytes_;
  std::shared_ptr<const MappedFile> file_;
};

class SplitMxfp4 final : public Matrix::Source {
 public:
  static constexpr int64_t kCodeBytes = 16;

  SplitMxfp4(int64_t row_blocks, FileBytes codes, FileBytes exponents)
      : row_blocks_(row_blocks),
        codes_(row_blocks * kCodeBytes, codes.bytes, std::move(codes.file)),
        exponents_(row_blocks, exponents.bytes, std::move(exponents.file)) {}

  Bytes read(int64_t first, int64_t count, std::vector<std::byte>& scratch,
             FileAccess access) const override {
    constexpr std::byte kLow{15};
    std::vector<std::byte> code_scratch;
    std::vector<std::byte> exponent_scratch;
    const std::byte* codes = codes_.read(first, count, code_scratch, access).data();
    const Bytes exponents = exponents_.read(first, count, exponent_scratch, access);
    scratch.resize(count * row_blocks_ * (1 + kCodeBytes));
    std::byte* out = scratch.data();
    for (const std::byte exponent : exponents) {
      *out++ = exponent;
      for (int i = 0; i < kCodeBytes / 2; ++i) {
        const std::byte early = codes[i];
        const std::byte late = codes[i + kCodeBytes / 2];
        *out++ = (early & kLow) | late << 4;
        *out++ = early >> 4 | (late & ~kLow);
      }
      codes += kCodeBytes;
    }
    return scratch;
  }
  void release(int64_t first, int64_t count) const override {
    codes_.release(first, count);
    exponents_.release(first, count);
  }

 private:
  int64_t row_blocks_;
  Stored codes_;
  Stored exponents_;
};

class Transposed final : public Matrix::Source {
 public:
  explicit Transposed(Matrix inner) : inner_(std::move(inner)) {}

  Bytes read(int64_t first, int64_t count, std::vector<std::byte>& scratch,
             FileAccess access) const override {
    scratch.resize(byte_size(inner_.type(), count * inner_.rows()));
    if (inner_.type() == DType::f32) {
      gather<4>(first, count, scratch.data(), access);
    } else {
      gather<2>(first, count, scratch.data(), access);
    }
    return scratch;
  }
  // Every row has a part in every page.
  void release(int64_t /*first*/, int64_t /*count*/) const override { inner_.release(0, inner_.rows()); }
  bool scatters() const override { return true; }

 private:
  template <int64_t kSize>
  void gather(int64_t first, int64_t count, std::byte* out, FileAccess access) const {
    constexpr int64_t kBand = 16;
    const int64_t rows = inner_.rows();
    const int64_t columns = inner_.columns();
    std::vector<std::byte> scratch;
    for (int64_t top = 0; top < rows; top += kBand) {
      const int64_t height = std::min(kBand, rows - top);
      const std::byte* band = read_rows(inner_, top, height, scratch, access).data();
      for (int64_t column = 0; column < count; ++column) {
        for (int64_t row = 0; row < height; ++row) {
          std::memcpy(out + (column * rows + top + row) * kSize,
                      band + (row * columns + first + column) * kSize, kSize);
        }
      }
    }
  }

  Matrix inner_;
};

class Alternate final : public Matrix::Source {
 public:
  explicit Alternate(Matrix inner) : inner_(std::move(inner)) {}

  Bytes read(int64_t first, int64_t count, std::vector<std::byte>& scratch,
             FileAccess access) const override {
    if (count == 0) return {};
    std::vector<std::byte> inner_scratch;
    const std::byte* source = read_rows(inner_, 2 * first, 2 * count - 1, inner_scratch, access).data();
    const int64_t row_bytes = inner_.row_bytes();
    scratch.resize(count * row_bytes);
    for (int64_t row = 0; row < count; ++row) {
      std::copy_n(source + 2 * row * row_bytes, row_bytes, scratch.data() + row * row_bytes);
    }
    return scratch;
  }
  void release(int64_t first, int64_t count) const override {
    if (count > 0) inner_.release(2 * first, 2 * count - 1);
  }
  bool scatters() const override { return is_scattered(inner_); }

 private:
  Matrix inner_;
};

class Converted final : public Matrix::Source {
 public:
  Converted(Matrix inner, DType type) : inner_(std::move(inner)), type_(type) {}

  Bytes read(int64_t first, int64_t count, std::vector<std::byte>& scratch,
             FileAccess access) const override {
    std::vector<std::byte> inner_scratch;
    const std::byte* source = read_rows(inner_, first, count, inner_scratch, access).data();
    const int64_t row_bytes = byte_size(type_, inner_.columns());
    std::vector<float> values(inner_.columns());
    scratch.resize(count * row_bytes);
    for (int64_t row = 0; row < count; ++row) {
      decode(inner_.type(), source + row * inner_.row_bytes(), values);
      encode(type_, values, scratch.data() + row * row_bytes);
    }
    return scratch;
  }
  void release(int64_t first, int64_t count) const override { inner_.release(first, count); }
  bool scatters() const override { return is_scattered(inner_); }

 private:
  Matrix inner_;
  DType type_;
};

void check_size(const Matrix& matrix, size_t bytes) {
  const DTypeInfo& type = info(matrix.type());
  const int64_t row_bytes =
      checked_multiply(matrix.columns() / type.block_values, type.block_bytes, "matrix");
  if (std::cmp_not_equal(checked_multiply(matrix.rows(), row_bytes, "matrix"), bytes)) {
    fail("a {} x {} matrix of {} cannot have {} bytes", matrix.rows(), matrix.columns(), type.name, bytes);
  }
}

}  // namespace

Matrix::Matrix(DType type, int64_t rows, int64_t columns, std::shared_ptr<const Source> source)
    : type_(type), rows_(rows), columns_(columns), source_(std::move(source)) {
  if (columns % info(type).block_values != 0) {
    fail("a row of {} values is not a whole number of {} blocks of {}", columns, info(type).name,
         info(type).block_values);
  }
}

Matrix::Matrix(DType type, int64_t rows, int64_t columns, Bytes bytes, std::shared_ptr<const MappedFile> file)
    : Matrix(type, rows, columns, std::shared_ptr<const Source>()) {
  check_size(*this, bytes.size());
  source_ = std::make_shared<Stored>(row_bytes(), bytes, std::move(file));
}

Matrix::Matrix(DType type, int64_t rows, int64_t columns, std::vector<std::byte> bytes)
    : Matrix(type, rows, columns, std::shared_ptr<const Source>()) {
  check_size(*this, bytes.size());
  source_ = std::make_shared<Stored>(row_bytes(), std::move(bytes));
}

Matrix Matrix::from_floats(int64_t rows, int64_t columns, std::span<const float> values) {
  const Bytes bytes = std::as_bytes(values);
  return {DType::f32, rows, columns, std::vector<std::byte>(bytes.begin(), bytes.end())};
}

Matrix Matrix::from_split_mxfp4(int64_t rows, int64_t columns, FileBytes codes, FileBytes exponents) {
  Matrix matrix(DType::mxfp4, rows, columns, std::shared_ptr<const Source>());
  check_size(matrix, codes.bytes.size() + exponents.bytes.size());
  if (codes.bytes.size() != exponents.bytes.size() * SplitMxfp4::kCodeBytes) {
    fail("{} bytes of MXFP4 codes cannot have {} exponents", codes.bytes.size(), exponents.bytes.size());
  }
  const int64_t row_blocks = columns / info(DType::mxfp4).block_values;
  matrix.source_ = std::make_shared<SplitMxfp4>(row_blocks, std::move(codes), std::move(exponents));
  return matrix;
}

Bytes Matrix::read(int64_t first, int64_t count, std::vector<std::byte>& scratch) const {
  return source_->read(first_row_ + first, count, scratch, FileAccess::mapped);
}

std::vector<float> Matrix::read_floats(int64_t first, int64_t count) const {
  std::vector<std::byte> scratch;
  std::vector<float> values(count * columns_);
  decode(type_, read(first, count, scratch).data(), values);
  return values;
}

void Matrix::release(int64_t first, int64_t count) const { source_->release(first_row_ + first, count); }

Matrix Matrix::slice_rows(int64_t first, int64_t count) const {
  if (checked_add(first, count, "slice") > rows_)
    fail("rows {} to {} lie outside {} rows", first, first + count, rows_);
  Matrix slice = *this;
  slice.first_row_ += first;
  slice.rows_ = count;
  return slice;
}

Matrix Matrix::alternate_rows(int64_t first) const {
  const Matrix rest = slice_rows(first, rows_ - first);
  return {type_, (rest.rows_ + 1) / 2, columns_, std::make_shared<Alternate>(rest)};
}

Matrix Matrix::transposed() const {
  if (is_quantised(type_)) fail("a matrix of {} cannot be transposed", info(type_).name);
  return {type_, columns_, rows_, std::make_shared<Transposed>(*this)};
}

Matrix Matrix::converted(DType type) const {
  if (type == type_) return *this;
  if (const auto exact = source_->exact()) return exact->slice_rows(first_row_, rows_).converted(type);
  return {type, rows_, columns_, std::make_shared<Converted>(*this, type)};
}

}  // namespace isotone
