#include "program/kv_codec.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "tensor/half.h"

namespace isotone {
namespace {

using Four = float __attribute__((vector_size(16)));
using FourInts = int32_t __attribute__((vector_size(16)));

template <class Vector = Four>
Vector load_four(const float* at) {
  Vector four;
  std::memcpy(&four, at, sizeof(four));
  return four;
}

void store_four(float* at, Four four) { std::memcpy(at, &four, sizeof(four)); }

// NaN if any element is.
float largest_magnitude(std::span<const float> vector) {
  FourInts largest{};
  for (size_t i = 0; i < vector.size(); i += 4) {
    const FourInts bits = load_four<FourInts>(&vector[i]) & 0x7FFFFFFF;
    largest = bits > largest ? bits : largest;
  }
  return std::bit_cast<float>(std::max({largest[0], largest[1], largest[2], largest[3]}));
}

void pad(std::span<const float> head, std::span<float> padded) {
  std::fill(std::copy(head.begin(), head.end(), padded.begin()), padded.end(), 0.0F);
}

// `head` is a key and a value together. False if f16 cannot hold them.
bool fill_basis_row(std::span<const float> head, uint16_t* row) {
  const float largest = largest_magnitude(head);
  for (size_t i = 0; i < head.size(); ++i) row[i] = largest < kF16Overflow ? f32_to_f16(head[i]) : 0;
  return !(largest >= kF16Overflow);
}

}  // namespace

void hadamard(std::span<float> vector) {
  const auto size = static_cast<int>(vector.size());
  const int run = hadamard_run(size);
  float* data = vector.data();
  for (int i = 0; i < size; i += 4) {
    Four x = load_four(data + i);
    x = __builtin_shufflevector(x, x, 1, 0, 3, 2) + x * Four{1, -1, 1, -1};
    store_four(data + i, __builtin_shufflevector(x, x, 2, 3, 0, 1) + x * Four{1, 1, -1, -1});
  }
  for (int stride = 4; stride < run; stride *= 2) {
    const float factor = 2 * stride < run ? 1 : static_cast<float>(1 / std::sqrt(static_cast<double>(run)));
    for (int half = 0; half < size / 2; half += 4) {
      float* at = data + half + (half & -stride);
      const Four a = load_four(at);
      const Four b = load_four(at + stride);
      store_four(at, (a + b) * factor);
      store_four(at + stride, (a - b) * factor);
    }
  }
}

void spread(std::span<const float> head, float* output) {
  const std::span<float> padded(output, coded_dim(static_cast<int>(head.size())));
  pad(head, padded);
  hadamard(padded);
}

float quantise_vector(std::span<const float> vector, int bits, uint8_t* codes) {
  constexpr float kLeast = 1e-30F;
  const float largest = largest_magnitude(vector);
  if (!std::isfinite(largest) || largest < kLeast) {
    std::fill_n(codes, vector.size(), 0);
    return largest < kLeast ? 0 : std::numeric_limits<float>::quiet_NaN();
  }
  const float inverse = middle_code(bits) / largest;
  const auto offset = static_cast<float>(1 << (bits - 1));
  for (size_t i = 0; i < vector.size(); ++i) codes[i] = static_cast<uint8_t>(vector[i] * inverse + offset);
  return largest / middle_code(bits);
}

std::optional<Rotary> key_rotary(const Program& program, int cache_layer) {
  ValueId keys = kNone;
  for (auto operation = program.operations.rbegin(); operation != program.operations.rend(); ++operation) {
    const auto* store = std::get_if<StoreKv>(&operation->action);
    if (store != nullptr && store->cache_layer == cache_layer) keys = store->keys;
    const auto* rope = std::get_if<Rope>(&operation->action);
    if (rope == nullptr || rope->output != keys) continue;
    if (rope->head_dim != program.cache_layers[cache_layer].head_dim) break;
    Rotary rotary = program.rotaries[rope->rotary];
    rotary.magnitude = 1;
    return rotary;
  }
  return std::nullopt;
}

void Turn::apply(float* head, float direction) const {
  for (int pair = 0; pair < pairs; ++pair) {
    const int first = adjacent ? 2 * pair : pair;
    const int second = adjacent ? first + 1 : first + pairs;
    const float x = head[first];
    const float y = head[second];
    const float cosine = cosines[pair * stride];
    const float sine = sines[pair * stride] * direction;
    head[first] = x * cosine - y * sine;
    head[second] = y * cosine + x * sine;
  }
}

CodedHead encode_head(std::span<const float> key, std::span<const float> value, int bits,
                      const HeadBasis* basis, float* scratch) {
  const size_t dim = coded_dim(static_cast<int>(key.size()));
  auto* codes = reinterpret_cast<uint8_t*>(scratch + 2 * dim);
  CodedHead head{.key = scratch, .value = scratch + dim, .key_codes = codes, .value_codes = codes + dim};
  spread(value, head.value);
  pad(key, {head.key, dim});
  if (basis != nullptr) {
    if (basis->is_first) {
      basis->turn.apply(head.key, -1);
      head.overflows = !fill_basis_row({scratch, 2 * dim}, basis->row);
    }
    for (size_t i = 0; i < dim; ++i) {
      head.key[i] = f16_to_f32(basis->row[i]);
      head.value[i] -= f16_to_f32(basis->row[dim + i]);
    }
    basis->turn.apply(head.key, 1);
    for (size_t i = 0; i < key.size(); ++i) head.key[i] = key[i] - head.key[i];
  }
  hadamard({head.key, dim});
  head.key_scale = quantise_vector({head.key, dim}, bits, head.key_codes);
  head.value_scale = quantise_vector({head.value, dim}, bits, head.value_codes);
  if (std::isnan(head.key_scale) || std::isnan(head.value_scale)) {
    head.key_scale = std::numeric_limits<float>::quiet_NaN();
    head.value_scale = 0;
  }
  return head;
}

}  // namespace isotone
