#include "backend/cpu/packed_matrix.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "backend/cpu/kernel_set.h"
#include "backend/cpu/panel_layout.h"
#include "base/arithmetic.h"
#include "tensor/codec.h"

namespace isotone::cpu {
namespace {

using Quad = uint32_t __attribute__((vector_size(16)));
constexpr int kLargestBlockBytes = 210;

template <class T>
T load(const std::byte* at) {
  T value;
  std::memcpy(&value, at, sizeof(T));
  return value;
}

// Moves bit 4i + b to 8b + i, by four exchanges of bits in the position.
template <class Word>
Word spread(Word word) {
  constexpr std::array<std::pair<int, uint32_t>, 4> kExchanges{
      {{1, 0x22222222}, {3, 0x0A0A0A0A}, {6, 0x00CC00CC}, {12, 0x0000F0F0}}};
  for (const auto& [distance, mask] : kExchanges) {
    const Word moved = (word >> distance ^ word) & mask;
    word ^= moved ^ moved << distance;
  }
  return word;
}

uint32_t gather(uint32_t spread_word) {
  uint32_t word = 0;
  for (int bit = 0; bit < 32; ++bit) word |= (spread_word >> (bit % 4 * 8 + bit / 4) & 1) << bit;
  return word;
}

// One field of each of a panel's rows.
template <int kSize>
void copy_field(const std::byte* rows, int64_t stride, std::byte* out) {
#pragma GCC unroll 16
  for (int row = 0; row < kPanelRows; ++row) std::memcpy(out + row * kSize, rows + row * stride, kSize);
}

// Four words of each row at once, as 4 x 4 transpositions.
void copy_four_words(const std::byte* rows, int64_t stride, std::byte* out) {
#pragma GCC unroll 4
  for (int row = 0; row < kPanelRows; row += 4, rows += 4 * stride) {
    const Quad in[4] = {load<Quad>(rows), load<Quad>(rows + stride), load<Quad>(rows + 2 * stride),
                        load<Quad>(rows + 3 * stride)};
    const Quad low[2] = {__builtin_shufflevector(in[0], in[1], 0, 4, 1, 5),
                         __builtin_shufflevector(in[2], in[3], 0, 4, 1, 5)};
    const Quad high[2] = {__builtin_shufflevector(in[0], in[1], 2, 6, 3, 7),
                          __builtin_shufflevector(in[2], in[3], 2, 6, 3, 7)};
    const Quad words[4] = {__builtin_shufflevector(low[0], low[1], 0, 1, 4, 5),
                           __builtin_shufflevector(low[0], low[1], 2, 3, 6, 7),
                           __builtin_shufflevector(high[0], high[1], 0, 1, 4, 5),
                           __builtin_shufflevector(high[0], high[1], 2, 3, 6, 7)};
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) std::memcpy(out + 4 * (i * kPanelRows + row), &words[i], sizeof(Quad));
  }
}

// `rows` holds a panel's worth of rows, each `stride` bytes of whole blocks.
void pack_panel(DType type, const std::byte* rows, int64_t stride, std::byte* out) {
  const PanelLayout layout = panel_layout(type);
  const int block_bytes = panel_block_bytes(type) / kPanelRows;
  const std::byte* next_panel = rows + kPanelRows * stride;
  for (const std::byte* const end = rows + stride; rows < end; rows += block_bytes) {
    for (int line = 0; line < kPanelRows * block_bytes; line += 64)
      __builtin_prefetch(next_panel + line, 0, 2);
    next_panel += kPanelRows * block_bytes;
    for (int at = layout.halves.begin; at < layout.halves.end; at += 2, out += 2 * kPanelRows) {
      copy_field<2>(rows + at, stride, out);
    }
    std::byte* const first_word = out;
    for (const ByteRange range : layout.words) {
      int at = range.begin;
      for (; at + 16 <= range.end; at += 16, out += 16 * kPanelRows) copy_four_words(rows + at, stride, out);
      for (; at < range.end; at += 4, out += 4 * kPanelRows) copy_field<4>(rows + at, stride, out);
    }
    if (layout.has_first_byte) copy_field<1>(rows, stride, std::exchange(out, out + kPanelRows));
    for (int at = 0; layout.spreads_first_word && at < 4 * kPanelRows; at += sizeof(Quad)) {
      const Quad words = spread(load<Quad>(first_word + at));
      std::memcpy(first_word + at, &words, sizeof(Quad));
    }
  }
}

int64_t blocks_in_row(const Matrix& source) {
  return divide_up<int64_t>(source.columns(), panel_layout(source.type()).block_values);
}

}  // namespace

PackedMatrix::PackedMatrix(const Matrix& source, std::byte* data)
    : data_(data),
      type_(source.type()),
      columns_(static_cast<int>(source.columns())),
      blocks_(static_cast<int>(blocks_in_row(source))) {}

int64_t PackedMatrix::size_of(const Matrix& source) {
  return checked_multiply(round_up<int64_t>(source.rows(), kChunk) / kPanelRows,
                          blocks_in_row(source) * panel_block_bytes(source.type()), "weights");
}

std::byte* PackedMatrix::panel(int row) const {
  return data_ + int64_t{row / kPanelRows} * blocks_ * panel_block_bytes(type_);
}

void PackedMatrix::pack(const Matrix& source, int first, int count, std::vector<std::byte>& scratch) const {
  pack(source.read(first, count, scratch), first, count);
}

void PackedMatrix::pack(std::span<const std::byte> bytes, int first, int count) const {
  const std::byte* rows = bytes.data();
  const int64_t row_bytes = byte_size(type_, columns_);
  const int64_t stride = int64_t{blocks_} * panel_block_bytes(type_) / kPanelRows;
  std::vector<std::byte> padded;
  for (int row = 0; row < count; row += kPanelRows) {
    const std::byte* panel_rows = rows + row * row_bytes;
    if (row_bytes != stride || count - row < kPanelRows) {
      padded.assign(kPanelRows * stride, std::byte{0});
      for (int i = 0; i < std::min(kPanelRows, count - row); ++i) {
        std::memcpy(&padded[i * stride], panel_rows + i * row_bytes, row_bytes);
      }
      panel_rows = padded.data();
    }
    pack_panel(type_, panel_rows, stride, panel(first + row));
  }
}

void PackedMatrix::read_row(int row, float* values) const {
  const PanelLayout layout = panel_layout(type_);
  const int lane = row % kPanelRows;
  const std::byte* field = panel(row);
  std::byte block[kLargestBlockBytes];
  for (int column = 0; column < columns_; column += layout.block_values) {
    for (int at = layout.halves.begin; at < layout.halves.end; at += 2, field += 2 * kPanelRows) {
      std::memcpy(block + at, field + 2 * lane, 2);
    }
    for (const ByteRange range : layout.words) {
      for (int at = range.begin; at < range.end; at += 4, field += 4 * kPanelRows)
        std::memcpy(block + at, field + 4 * lane, 4);
    }
    if (layout.has_first_byte) block[0] = std::exchange(field, field + kPanelRows)[lane];
    if (layout.spreads_first_word) {
      const uint32_t word = gather(load<uint32_t>(block + layout.words[0].begin));
      std::memcpy(block + layout.words[0].begin, &word, sizeof(word));
    }
    decode(type_, block, std::span(values + column, std::min(layout.block_values, columns_ - column)));
  }
}

}  // namespace isotone::cpu
