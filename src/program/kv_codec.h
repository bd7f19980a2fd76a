// The arithmetic by which the stores of kv_store.h encode one head's key and value. Every sum and
// product is rounded to f32 by itself.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "program/program.h"

namespace isotone {

// A head is padded with zeros to this many elements.
constexpr int coded_dim(int head_dim) { return (head_dim + 15) / 16 * 16; }

// The transform mixes runs of this many elements: the largest power of two, up to 128, that divides them.
constexpr int hadamard_run(int dim) { return (dim | 128) & -(dim | 128); }

// For strides 1, 2, 4, ... within each run, (a, b) becomes (a + b, a - b); then each element is multiplied by
// float(1 / sqrt(run)). That keeps dot products, and undoes itself. The size is a multiple of 16.
void hadamard(std::span<float> vector);

// Pads and transforms a head. `output` has coded_dim() elements.
void spread(std::span<const float> head, float* output);

// Code c stands for (c - middle_code(bits)) * scale.
constexpr float middle_code(int bits) { return static_cast<float>((1 << bits) - 1) / 2; }

// Returns the scale, which is largest / middle_code(bits) for the largest magnitude, so nothing is clipped.
// An element's code is the whole part of x * (middle_code(bits) / largest) + 2^(bits - 1). Under 1e-30 the
// scale and the codes are zero; with an element that is not finite, the codes are zero and the scale is NaN.
float quantise_vector(std::span<const float> vector, int bits, uint8_t* codes);

// The rotary encoding that a cache layer's keys have just had, if any, with a magnitude of 1. Basis keys
// are turned by it both to take them from a key and to add them back, so no key is encoded twice.
std::optional<Rotary> key_rotary(const Program& program, int cache_layer);

// Such an encoding at one position: pair (x, y) becomes (x * cosine - y * sine, y * cosine + x * sine).
struct Turn {
  const float* cosines = nullptr;
  const float* sines = nullptr;
  int stride = 1;  // from one pair's factors to the next's
  int pairs = 0;
  bool adjacent = false;

  // A direction of -1 turns back.
  void apply(float* head, float direction) const;
};

// A head's basis row is its key and then its value, each coded_dim() f16 values.
struct HeadBasis {
  uint16_t* row = nullptr;
  bool is_first = false;  // the position is its token's first, and so fills the row
  Turn turn;
};

// What is stored for one head and position. Each array has coded_dim() elements.
struct CodedHead {
  // What the codes approximate. With a basis: spread(key - turned basis key), spread(value) - basis value.
  float* key = nullptr;
  float* value = nullptr;
  uint8_t* key_codes = nullptr;
  uint8_t* value_codes = nullptr;
  // Attention multiplies masked values by zero, so values must be finite. A head that is not gets a value
  // scale of 0 and a key scale of NaN, which spoils exactly the queries that may see it; its basis is zero.
  float key_scale = 0;
  float value_scale = 0;
  bool overflows = false;  // its basis row is too large for f16
};

constexpr int coding_scratch_floats(int head_dim) { return 3 * coded_dim(head_dim); }

// `basis` is null for the other stores. The result's arrays lie in `scratch`.
CodedHead encode_head(std::span<const float> key, std::span<const float> value, int bits,
                      const HeadBasis* basis, float* scratch);

}  // namespace isotone
