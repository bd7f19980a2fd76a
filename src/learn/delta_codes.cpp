#include "learn/delta_codes.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

namespace isotone::learn {
namespace {

// A lossless block begins with the order of its code, or with one of these.
constexpr int kOrderBits = 6;
constexpr int kRaw = 32;
constexpr int kUnchanged = 33;

// Near floats have near bit patterns. The sign of their distance goes to the lowest bit.
uint32_t distance(float from, float to) {
  const uint32_t step = std::bit_cast<uint32_t>(to) - std::bit_cast<uint32_t>(from);
  return step << 1 ^ (0U - (step >> 31));
}

float moved(float from, uint32_t by) {
  return std::bit_cast<float>(std::bit_cast<uint32_t>(from) + (by >> 1 ^ (0U - (by & 1))));
}

int choose_order(std::span<const uint32_t> distances) {
  int widths = 0;
  for (const uint32_t value : distances) widths += static_cast<int>(std::bit_width(value));
  if (widths == 0) return kUnchanged;
  const int count = static_cast<int>(distances.size());
  const int order = std::min(widths / count, kRaw - 1);
  int bits = 0;
  for (const uint32_t value : distances) bits += small_bits(value, order);
  return bits < kRaw * count ? order : kRaw;
}

template <class Value>
std::span<Value> block_at(std::span<Value> values, size_t first) {
  return values.subspan(first, std::min(kDeltaBlock, values.size() - first));
}

}  // namespace

void write_lossless(BitWriter& out, std::span<const float> old, std::span<const float> values) {
  std::array<uint32_t, kDeltaBlock> room{};
  for (size_t first = 0; first < values.size(); first += kDeltaBlock) {
    const std::span<uint32_t> distances(room.data(), block_at(values, first).size());
    for (size_t i = 0; i < distances.size(); ++i) distances[i] = distance(old[first + i], values[first + i]);
    const int order = choose_order(distances);
    out.put(order, kOrderBits);
    if (order == kUnchanged) continue;
    for (const uint32_t value : distances) order == kRaw ? out.put(value, kRaw) : out.put_small(value, order);
  }
}

void read_lossless(BitReader& in, std::span<float> old) {
  for (size_t first = 0; first < old.size(); first += kDeltaBlock) {
    const int order = static_cast<int>(in.get(kOrderBits));
    BitReader::require(order <= kUnchanged);
    if (order == kUnchanged) continue;
    for (float& value : block_at(old, first))
      value = moved(value, order == kRaw ? in.get(kRaw) : in.get_small(order));
  }
}

void write_quantised(BitWriter& out, std::span<const float> old, std::span<const float> values, int bits) {
  out.put(bits - 1, 4);
  const auto top = static_cast<float>((1 << (bits - 1)) - 1);
  for (size_t first = 0; first < values.size(); first += kDeltaBlock) {
    const size_t end = first + block_at(values, first).size();
    float largest = 0;
    for (size_t i = first; i < end; ++i) largest = std::max(largest, std::abs(values[i] - old[i]));
    const float scale = largest / top;
    out.put(std::bit_cast<uint32_t>(scale), 32);
    if (scale == 0) continue;
    for (size_t i = first; i < end; ++i)
      out.put(std::lround(std::clamp((values[i] - old[i]) / scale, -top, top) + top), bits);
  }
}

void read_quantised(BitReader& in, std::span<float> old) {
  const int bits = static_cast<int>(in.get(4)) + 1;
  const int top = (1 << (bits - 1)) - 1;
  for (size_t first = 0; first < old.size(); first += kDeltaBlock) {
    const auto scale = std::bit_cast<float>(in.get(32));
    if (scale == 0) continue;
    for (float& value : block_at(old, first))
      value += scale * static_cast<float>(static_cast<int>(in.get(bits)) - top);
  }
}

void write_sparse(BitWriter& out, std::span<const float> old, std::span<const float> values, double share) {
  std::vector<uint32_t> places;
  for (uint32_t i = 0; i < values.size(); ++i) {
    if (values[i] != old[i]) places.push_back(i);
  }
  const auto most = static_cast<size_t>(std::ceil(share * static_cast<double>(values.size())));
  if (places.size() > most) {
    const auto rank = [&](uint32_t i) { return std::pair(-std::abs(values[i] - old[i]), i); };
    std::ranges::nth_element(places, places.begin() + static_cast<ptrdiff_t>(most), {}, rank);
    places.resize(most);
    std::ranges::sort(places);
  }
  const int order = static_cast<int>(std::bit_width(values.size() / (places.size() + 1) / 2));
  out.put(places.size(), 32);
  out.put(order, 5);
  uint32_t next = 0;
  for (const uint32_t place : places) {
    out.put_small(place - std::exchange(next, place + 1), order);
    out.put(std::bit_cast<uint32_t>(values[place]), 32);
  }
}

void read_sparse(BitReader& in, std::span<float> old) {
  const uint32_t count = in.get(32);
  const int order = static_cast<int>(in.get(5));
  for (size_t done = 0, place = 0; done < count; ++done, ++place) {
    place += in.get_small(order);
    BitReader::require(place < old.size());
    old[place] = std::bit_cast<float>(in.get(32));
  }
}

}  // namespace isotone::learn
