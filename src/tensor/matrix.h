// A read-only matrix whose rows are produced on demand. Slicing, transposing and converting cost
// nothing until rows are read, so a backend can load a model in parallel, piece by piece, without
// ever holding a second copy.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "tensor/dtype.h"

namespace isotone {

class MappedFile;

// Bytes that lie inside a file.
struct FileBytes {
  std::span<const std::byte> bytes;
  std::shared_ptr<const MappedFile> file;
};

// Copies share their data. Every method is safe from many threads.
class Matrix {
 public:
  class Source;

  Matrix() = default;
  // `bytes` lies inside `file` and holds exactly the rows, one after another.
  Matrix(DType type, int64_t rows, int64_t columns, std::span<const std::byte> bytes,
         std::shared_ptr<const MappedFile> file);
  Matrix(DType type, int64_t rows, int64_t columns, std::vector<std::byte> bytes);
  static Matrix from_floats(int64_t rows, int64_t columns, std::span<const float> values);
  // MXFP4 as safetensors hold it: one tensor has each block's exponent, and another its 16 bytes of
  // codes, with values 2i and 2i + 1 in the low and high half of byte i.
  static Matrix from_split_mxfp4(int64_t rows, int64_t columns, FileBytes codes, FileBytes exponents);

  DType type() const { return type_; }
  int64_t rows() const { return rows_; }
  int64_t columns() const { return columns_; }
  int64_t row_bytes() const { return byte_size(type_, columns_); }
  int64_t bytes() const { return rows_ * row_bytes(); }

  // Rows [first, first + count), unaligned, either where they already lie or in `scratch`.
  std::span<const std::byte> read(int64_t first, int64_t count, std::vector<std::byte>& scratch) const;
  // The same rows as f32: [count, columns].
  std::vector<float> read_floats(int64_t first, int64_t count) const;
  // Says that these rows have been copied, so their file pages can leave resident memory.
  void release(int64_t first, int64_t count) const;

  Matrix slice_rows(int64_t first, int64_t count) const;
  // Rows first, first + 2, first + 4 and so on, where `first` is 0 or 1.
  Matrix alternate_rows(int64_t first) const;
  // Only for a type that is not quantised.
  Matrix transposed() const;
  // The columns must be a whole number of `type`'s blocks.
  Matrix converted(DType type) const;

 private:
  Matrix(DType type, int64_t rows, int64_t columns, std::shared_ptr<const Source> source);

  DType type_ = DType::f32;
  int64_t rows_ = 0;
  int64_t columns_ = 0;
  int64_t first_row_ = 0;  // within the source
  std::shared_ptr<const Source> source_;
};

}  // namespace isotone
