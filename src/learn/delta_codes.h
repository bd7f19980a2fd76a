// The three ways to write how one tensor's values changed. In each, `old` are the last reconstruction's
// values, which a reader turns into the next. Each code holds its own parameters.
#pragma once

#include <span>

#include "learn/bits.h"

namespace isotone::learn {

constexpr size_t kDeltaBlock = 128;

void write_lossless(BitWriter& out, std::span<const float> old, std::span<const float> values);
void read_lossless(BitReader& in, std::span<float> old);

// Both lossy codes need every difference to be finite.
void write_quantised(BitWriter& out, std::span<const float> old, std::span<const float> values, int bits);
void read_quantised(BitReader& in, std::span<float> old);

void write_sparse(BitWriter& out, std::span<const float> old, std::span<const float> values, double share);
void read_sparse(BitReader& in, std::span<float> old);

}  // namespace isotone::learn
