#include "formats/rdrr/tensor_data.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/arithmetic.h"
#include "system/mapped_file.h"
#include "tensor/codec.h"
#include "tensor/half.h"
#include "tensor/matrix_source.h"

namespace isotone {
namespace {

using Bytes = std::span<const std::byte>;

constexpr int64_t kGroupValues = 32;  // that share a scale, in Q4_K and in Q4_1

// Rows that lie one after another in spans, which may end anywhere.
class Joined final : public Matrix::Source {
 public:
  Joined(int64_t row_bytes, std::vector<FileBytes> spans) : row_bytes_(row_bytes), spans_(std::move(spans)) {
    for (const FileBytes& span : spans_) starts_.push_back(starts_.back() + std::ssize(span.bytes));
  }

  Bytes read(int64_t first, int64_t count, std::vector<std::byte>& scratch,
             FileAccess access) const override {
    Bytes in_place;
    scratch.clear();
    each_piece(first, count, [&](const FileBytes& span, Bytes piece) {
      if (access == FileAccess::copied) {
        scratch.resize(scratch.size() + piece.size());
        span.file->copy(piece, scratch.data() + scratch.size() - piece.size());
      } else if (std::ssize(piece) == count * row_bytes_) {
        in_place = piece;
      } else {
        scratch.insert(scratch.end(), piece.begin(), piece.end());
      }
    });
    return in_place.empty() ? Bytes(scratch) : in_place;
  }
  void release(int64_t first, int64_t count) const override {
    each_piece(first, count, [](const FileBytes& span, Bytes piece) { span.file->release(piece); });
  }
  std::optional<FileBytes> locate(int64_t first, int64_t count) const override {
    std::optional<FileBytes> whole;
    each_piece(first, count, [&](const FileBytes& span, Bytes piece) {
      if (std::ssize(piece) == count * row_bytes_) whole = FileBytes{piece, span.file};
    });
    return whole;
  }

 private:
  template <class Visit>
  void each_piece(int64_t first, int64_t count, const Visit& visit) const {
    int64_t at = first * row_bytes_;
    const int64_t end = at + count * row_bytes_;
    for (auto i = std::upper_bound(starts_.begin(), starts_.end(), at) - starts_.begin() - 1; at < end; ++i) {
      const int64_t size = std::min(end, starts_[i + 1]) - at;
      visit(spans_[i], spans_[i].bytes.subspan(at - starts_[i], size));
      at += size;
    }
  }

  int64_t row_bytes_;
  std::vector<FileBytes> spans_;
  std::vector<int64_t> starts_{0};
};

// A quantised tensor as a list of blocks, and how its values are counted through them.
struct Blocks {
  // Releases the blocks that hold these rows.
  void release(int64_t first, int64_t count) const {
    if (storage.layout == RdrrLayout::column) return list.release(0, list.rows());
    const int64_t begin = first * stride / list.columns();
    list.release(begin, divide_up((first + count) * stride, list.columns()) - begin);
  }

  RdrrStorage storage;
  Matrix list;         // a block in each row
  int64_t stride = 0;  // values from one stored row to the next
};

class Decoded final : public Matrix::Source {
 public:
  explicit Decoded(Blocks blocks) : blocks_(std::move(blocks)) {}

  Bytes read(int64_t first, int64_t count, std::vector<std::byte>& scratch,
             FileAccess access) const override {
    const int64_t columns = blocks_.storage.columns;
    scratch.resize(count * columns * sizeof(float));
    if (blocks_.storage.layout == RdrrLayout::column) {
      for (int64_t column = 0; column < columns; ++column) {
        copy(column * blocks_.stride + first, count, scratch.data() + column * sizeof(float), columns,
             access);
      }
    } else {
      for (int64_t row = 0; row < count; ++row) {
        copy((first + row) * blocks_.stride, columns, scratch.data() + row * columns * sizeof(float), 1,
             access);
      }
    }
    return scratch;
  }
  void release(int64_t first, int64_t count) const override { blocks_.release(first, count); }
  bool scatters() const override { return blocks_.storage.layout == RdrrLayout::column; }

 private:
  // Decodes `count` values from the `first`, to places `step` floats apart.
  void copy(int64_t first, int64_t count, std::byte* out, int64_t step, FileAccess access) const {
    const int64_t size = blocks_.list.columns();
    const int64_t blocks = divide_up(first % size + count, size);
    std::vector<std::byte> scratch;
    std::vector<float> values(blocks * size);
    decode(blocks_.list.type(), read_rows(blocks_.list, first / size, blocks, scratch, access).data(),
           values);
    for (int64_t i = 0; i < count; ++i) {
      std::memcpy(out + i * step * sizeof(float), &values[first % size + i], sizeof(float));
    }
  }

  Blocks blocks_;
};

Matrix decoded(const Blocks& blocks) {
  return Matrix::Source::make_matrix(DType::f32, blocks.storage.rows, blocks.storage.columns,
                                     std::make_shared<Decoded>(blocks));
}

// Writes one of a Q4_K block's eight groups as a Q4_1 block. Only its scale and minimum are rounded.
void regroup(const uint8_t* block, int group, std::byte* out) {
  std::array<uint16_t, 2> factors{};
  std::memcpy(factors.data(), block, sizeof factors);
  const uint8_t* packed = block + 4;
  const int scale = group < 4 ? packed[group] & 63 : (packed[group + 4] & 15) | (packed[group - 4] >> 6) << 4;
  const int minimum = group < 4 ? packed[group + 4] & 63 : packed[group + 4] >> 4 | (packed[group] >> 6) << 4;
  factors = {f32_to_f16(f16_to_f32(factors[0]) * static_cast<float>(scale)),
             f32_to_f16(-f16_to_f32(factors[1]) * static_cast<float>(minimum))};
  std::memcpy(out, factors.data(), sizeof factors);
  const uint8_t* codes = block + 16 + group / 2 * kGroupValues;
  const int shift = group % 2 * 4;
  for (int i = 0; i < 16; ++i) {
    out[4 + i] = static_cast<std::byte>((codes[i] >> shift & 15) | (codes[i + 16] >> shift & 15) << 4);
  }
}

class Regrouped final : public Matrix::Source {
 public:
  explicit Regrouped(Blocks blocks) : blocks_(std::move(blocks)) {}

  Bytes read(int64_t first, int64_t count, std::vector<std::byte>& scratch,
             FileAccess access) const override {
    const int64_t size = blocks_.list.columns();
    scratch.resize(byte_size(DType::q4_1, count * blocks_.storage.columns));
    std::byte* out = scratch.data();
    std::vector<std::byte> joined;
    for (int64_t row = first; row < first + count; ++row) {
      const int64_t begin = row * blocks_.stride % size;
      const int64_t end = begin + blocks_.storage.columns;
      const Bytes stored =
          read_rows(blocks_.list, row * blocks_.stride / size, divide_up(end, size), joined, access);
      for (int64_t at = begin; at < end; at += kGroupValues, out += info(DType::q4_1).block_bytes) {
        regroup(reinterpret_cast<const uint8_t*>(&stored[byte_size(DType::q4_k, at)]),
                static_cast<int>(at % size / kGroupValues), out);
      }
    }
    return scratch;
  }
  void release(int64_t first, int64_t count) const override { blocks_.release(first, count); }
  std::optional<Matrix> exact() const override { return decoded(blocks_); }

 private:
  Blocks blocks_;
};

Matrix joined(DType type, int64_t rows, int64_t columns, std::vector<FileBytes> spans) {
  return Matrix::Source::make_matrix(type, rows, columns,
                                     std::make_shared<Joined>(byte_size(type, columns), std::move(spans)));
}

int64_t stride_of(const RdrrStorage& storage) {
  if (storage.layout == RdrrLayout::flat) return storage.columns;
  return round_up<int64_t>(storage.layout == RdrrLayout::row ? storage.columns : storage.rows,
                           info(storage.type).block_values);
}

}  // namespace

int64_t RdrrStorage::bytes() const {
  constexpr std::string_view kWhat = "a tensor's size";
  const int64_t values =
      checked_multiply(layout == RdrrLayout::column ? columns : rows, stride_of(*this), kWhat);
  return checked_multiply(divide_up<int64_t>(values, info(type).block_values), info(type).block_bytes, kWhat);
}

Matrix make_rdrr_matrix(const RdrrStorage& storage, std::vector<FileBytes> spans) {
  const DTypeInfo& type = info(storage.type);
  const bool by_rows = storage.layout != RdrrLayout::column;
  if (by_rows && storage.columns % type.block_values == 0) {
    return joined(storage.type, storage.rows, storage.columns, std::move(spans));
  }
  if (!is_quantised(storage.type)) {
    return joined(storage.type, storage.columns, storage.rows, std::move(spans)).transposed();
  }
  const Blocks blocks{
      .storage = storage,
      .list = joined(storage.type, storage.bytes() / type.block_bytes, type.block_values, std::move(spans)),
      .stride = stride_of(storage)};
  if (by_rows && storage.type == DType::q4_k && storage.columns % kGroupValues == 0) {
    return Matrix::Source::make_matrix(DType::q4_1, storage.rows, storage.columns,
                                       std::make_shared<Regrouped>(blocks));
  }
  return decoded(blocks);
}

}  // namespace isotone
