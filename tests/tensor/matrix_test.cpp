#include "tensor/matrix.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>
#include <vector>

#include "engine/scratch_folder.h"
#include "isotone/error.h"
#include "system/mapped_file.h"
#include "tensor/codec.h"
#include "tensor/matrix_reader.h"

namespace isotone {
namespace {

// Whole numbers under 256, which every float type holds exactly.
float element(int64_t row, int64_t column) { return static_cast<float>((row * 37 + column * 5) % 251); }

std::vector<float> elements(int64_t first_row, int64_t rows, int64_t columns) {
  std::vector<float> values(rows * columns);
  for (int64_t i = 0; i < rows * columns; ++i) values[i] = element(first_row + i / columns, i % columns);
  return values;
}

Matrix numbered(int64_t rows, int64_t columns) {
  return Matrix::from_floats(rows, columns, elements(0, rows, columns));
}

TEST(Matrix, SlicesOfSlicesAddTheirOffsets) {
  const Matrix slice = numbered(10, 3).slice_rows(2, 7).slice_rows(1, 4);
  EXPECT_EQ(slice.rows(), 4);
  EXPECT_EQ(slice.bytes(), 4 * 3 * 4);
  EXPECT_EQ(slice.read_floats(1, 3), elements(4, 3, 3));
}

TEST(Matrix, ASliceMustLieInside) {
  const Matrix slice = numbered(10, 3).slice_rows(2, 5);
  EXPECT_THROW(slice.slice_rows(3, 3), Error);
  EXPECT_THROW(slice.slice_rows(-1, 2), Error);
  EXPECT_THROW(slice.slice_rows(1, INT64_MAX), Error);
}

TEST(Matrix, TransposingSwapsRowsAndColumnsForEveryFloatType) {
  for (const DType type : {DType::f32, DType::f16, DType::bf16}) {
    const Matrix matrix = numbered(40, 9).converted(type).slice_rows(3, 35).transposed().slice_rows(2, 6);
    ASSERT_EQ(matrix.type(), type);
    ASSERT_EQ(matrix.columns(), 35);
    const std::vector<float> values = matrix.read_floats(1, 5);
    for (int i = 0; i < 5 * 35; ++i) ASSERT_EQ(values[i], element(3 + i % 35, 3 + i / 35)) << i;
  }
}

TEST(Matrix, AlternateRowsAreTheEvenOrTheOddOnes) {
  for (const int first : {0, 1}) {
    const Matrix matrix = numbered(12, 3).slice_rows(2, 7).alternate_rows(first);
    ASSERT_EQ(matrix.rows(), 4 - first);
    const std::vector<float> values = matrix.read_floats(1, 3 - first);
    for (int i = 0; i < std::ssize(values); ++i) ASSERT_EQ(values[i], element(4 + first + i / 3 * 2, i % 3));
  }
}

TEST(Matrix, SplitMxfp4HasNeighbouringValuesInOneByte) {
  const auto file = std::make_shared<const MappedFile>("tensor/blocks/q4_k.bin");
  const std::span<const std::byte> codes = file->bytes().first(6 * 16);
  const std::vector<std::byte> exponents{std::byte{0},   std::byte{0},   std::byte{127},
                                         std::byte{128}, std::byte{129}, std::byte{130}};
  const std::vector<float> values =
      Matrix::from_split_mxfp4(3, 64, {codes, file}, {exponents, nullptr}).read_floats(1, 2);
  constexpr float kMagnitudes[] = {0, 0.5, 1, 1.5, 2, 3, 4, 6};
  for (int i = 0; i < 128; ++i) {
    const int code = std::to_integer<int>(codes[32 + i / 2]) >> (i % 2 * 4) & 15;
    ASSERT_EQ(values[i], kMagnitudes[code % 8] * static_cast<float>((code < 8 ? 1 : -1) * (1 << i / 32)))
        << i;
  }
  EXPECT_THROW(Matrix::from_split_mxfp4(2, 64, {codes, file}, {exponents, nullptr}), Error);
}

TEST(Matrix, ConvertingGivesTheEncodersBytes) {
  for (const DTypeInfo& type : kDTypes) {
    const Matrix matrix = numbered(4, 512).converted(DType::bf16).converted(type.type).slice_rows(1, 3);
    std::vector<std::byte> expected(2 * matrix.row_bytes());
    encode(type.type, elements(2, 2, 512), expected.data());
    std::vector<std::byte> scratch;
    EXPECT_TRUE(std::ranges::equal(matrix.read(1, 2, scratch), expected)) << type.name;
  }
}

TEST(Matrix, MappedRowsAreReadInPlaceAndSurviveRelease) {
  const auto file = std::make_shared<const MappedFile>("tensor/blocks/q4_k.bin");
  const Matrix matrix(DType::q4_k, 4, 256, file->bytes().first(4 * 144), file);
  std::vector<std::byte> scratch;
  EXPECT_EQ(matrix.converted(DType::q4_k).read(2, 1, scratch).data(), &file->bytes()[2 * 144]);
  const std::vector<float> before = matrix.read_floats(0, 4);
  matrix.release(0, 4);
  EXPECT_EQ(matrix.read_floats(0, 4), before);
}

TEST(Matrix, ImpossibleShapesAreRefused) {
  EXPECT_THROW(Matrix(DType::f16, 2, 3, std::vector<std::byte>(11)), Error);
  EXPECT_THROW(Matrix(DType::f32, int64_t{1} << 62, 4, std::vector<std::byte>()), Error);
  EXPECT_THROW(numbered(2, 96).converted(DType::q4_k), Error);
  EXPECT_THROW(numbered(32, 32).converted(DType::q8_0).transposed(), Error);
}

// 200 rows that start at an odd byte of a file, and end it.
Matrix in_file(const ScratchFolder& folder) {
  const std::vector<float> values = elements(0, 200, 64);
  const std::string bytes(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float));
  const auto file = std::make_shared<MappedFile>(folder.write("rows", "odd" + bytes));
  return {DType::f32, 200, 64, file->bytes().subspan(3), file};
}

std::vector<std::byte> fetch(MatrixReader& reader, const Matrix& matrix) {
  std::vector<std::byte> bytes(matrix.bytes());
  MatrixReader::Batch batch(reader);
  batch.read_into(matrix, bytes.data());
  batch.wait();
  return bytes;
}

TEST(MatrixReader, GivesTheRowsOfEverySourceAndAnErrorForAShortFile) {
  for (const bool direct : {true, false}) {
    const ScratchFolder folder;
    const Matrix plain = in_file(folder);
    const std::vector<Matrix> matrices{plain, plain.slice_rows(33, 160), plain.transposed(),
                                       plain.alternate_rows(1), plain.converted(DType::q8_0)};
    MatrixReader reader({.threads = 3, .piece_bytes = 10000, .direct = direct});
    for (const bool is_short : {false, true, false}) {
      is_short ? std::filesystem::resize_file(folder.path("rows"), 30001) : void(in_file(folder));
      for (const Matrix& matrix : matrices) {
        std::vector<std::byte> scratch;
        if (is_short) {
          EXPECT_THROW(fetch(reader, matrix), Error);
        } else {
          EXPECT_TRUE(std::ranges::equal(fetch(reader, matrix), matrix.read(0, matrix.rows(), scratch)));
        }
      }
    }
  }
}

TEST(MatrixReader, NeverReadsAnotherFileOfTheSameName) {
  const ScratchFolder folder;
  const Matrix matrix = in_file(folder);
  std::filesystem::remove(folder.path("rows"));
  in_file(folder);
  MatrixReader reader;
  EXPECT_THROW(fetch(reader, matrix), Error);
}

}  // namespace
}  // namespace isotone
