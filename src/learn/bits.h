// Numbers of any width in a string of bytes, lowest bit first.
#pragma once

#include <bit>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "base/fail.h"

namespace isotone::learn {

// Of BitWriter::put_small().
constexpr int small_bits(uint32_t value, int order) {
  return 2 * static_cast<int>(std::bit_width((uint64_t{value} >> order) + 1)) - 1 + order;
}

class BitWriter {
 public:
  // The lowest `bits` of the value, at most 32.
  void put(uint64_t value, int bits) {
    pending_ |= (value & ((uint64_t{1} << bits) - 1)) << count_;
    for (count_ += bits; count_ >= 8; count_ -= 8, pending_ >>= 8) bytes_ += static_cast<char>(pending_);
  }

  // An exponential Golomb code, which is shortest for values near 2^order.
  void put_small(uint32_t value, int order) {
    const uint64_t high = (uint64_t{value} >> order) + 1;
    const int width = static_cast<int>(std::bit_width(high)) - 1;
    put(0, width);
    put(1, 1);
    put(high, width);
    put(value, order);
  }

  std::string finish() && {
    put(0, (8 - count_) % 8);
    return std::move(bytes_);
  }

 private:
  std::string bytes_;
  uint64_t pending_ = 0;
  int count_ = 0;
};

class BitReader {
 public:
  explicit BitReader(std::string_view bytes) : bytes_(bytes) {}

  uint32_t get(int bits) {
    for (; count_ < bits; count_ += 8) {
      require(!bytes_.empty());
      pending_ |= uint64_t{static_cast<uint8_t>(bytes_.front())} << count_;
      bytes_.remove_prefix(1);
    }
    const auto value = static_cast<uint32_t>(pending_ & ((uint64_t{1} << bits) - 1));
    pending_ >>= bits;
    count_ -= bits;
    return value;
  }

  uint32_t get_small(int order) {
    int width = 0;
    while (get(1) == 0) require(++width <= 32);
    const uint64_t high = (uint64_t{1} << width | get(width)) - 1;
    return static_cast<uint32_t>(high << order | get(order));
  }

  int64_t bits_left() const { return 8 * std::ssize(bytes_) + count_; }

  static void require(bool sound) {
    if (!sound) fail("the frame is damaged");
  }

 private:
  std::string_view bytes_;
  uint64_t pending_ = 0;
  int count_ = 0;
};

}  // namespace isotone::learn
