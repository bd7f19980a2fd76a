// The sampler's arithmetic, shared with devices so that all make the same pick. It calls no maths
// library, and its sums are of integers, so their order is free. Multiply-adds must not be contracted.
//
//  1. Candidates are the finite logits after penalise() and the mask, best first by rank().
//  2. A greedy rule takes the first. Otherwise keep the first top_k, and give each its weight().
//  3. Keep the shortest prefix whose weights reach share(their total, fraction(top_p)).
//  4. Keep those whose weight is at least share(kFullWeight, fraction(min_p)).
//  5. Pick the first whose running total reaches share(the total kept, mulberry32(seed, n)).
#pragma once

#include <cstdint>
#include <cstring>

#ifdef __CUDACC__
#define ISOTONE_SHARED __host__ __device__ inline
#else
#define ISOTONE_SHARED inline
#endif

namespace isotone::sampling {

struct Rule {
  bool greedy = false;
  float temperature = 1;  // above 0 unless greedy
  int top_k = 0;          // 0 keeps all
  float top_p = 1;
  float min_p = 0;
  float penalty = 1;
  int penalty_window = 0;  // the last tokens of the sequence, prompt included
  int32_t masked_id = -1;  // never a candidate; -1 for none
  uint32_t seed = 0;
};

// The weight of the best candidate. The weights of 2^23 tokens fit in one sum.
constexpr int kWeightBits = 40;
constexpr uint64_t kFullWeight = uint64_t{1} << kWeightBits;

// Output n, counted from 0, of the generator Mulberry32.
ISOTONE_SHARED uint32_t mulberry32(uint32_t seed, uint32_t n) {
  uint32_t t = seed + (n + 1) * 0x6D2B79F5U;
  t = (t ^ t >> 15) * (t | 1);
  t ^= t + (t ^ t >> 7) * (t | 61);
  return t ^ t >> 14;
}

ISOTONE_SHARED float penalise(float logit, float penalty) {
  return logit > 0 ? logit / penalty : logit * penalty;
}

// Larger for a better candidate: a higher logit, then a lower id.
ISOTONE_SHARED uint64_t rank(float logit, int32_t id) {
  logit += 0.0F;  // -0 ties with +0
  uint32_t bits = 0;
  memcpy(&bits, &logit, sizeof bits);
  bits = (bits >> 31) != 0 ? ~bits : bits | 0x80000000U;
  return uint64_t{bits} << 32 | ~static_cast<uint32_t>(id);
}

ISOTONE_SHARED int32_t id_of(uint64_t rank) { return static_cast<int32_t>(~static_cast<uint32_t>(rank)); }

// exp(x - n ln 2), for a float or for lanes of them.
template <class Value>
ISOTONE_SHARED Value exp_remainder(Value x, Value n) {
  // ln 2 is split so that the first product is exact.
  const Value r = (x - n * 0.693359375F) + n * 2.12194440e-4F;
  Value series = (1.0F / 720) * r + 1.0F / 120;
  series = series * r + 1.0F / 24;
  series = series * r + 1.0F / 6;
  series = series * r + 0.5F;
  series = series * r + 1.0F;
  return series * r + 1.0F;
}

// kFullWeight * exp((logit - best) / temperature), rounded down, for logit <= best.
ISOTONE_SHARED uint64_t weight(float logit, float best, float temperature) {
  const float x = (logit - best) / temperature;
  if (!(x > -28.0F)) return 0;
  const int n = static_cast<int>(x * 1.44269504F - 0.5F);
  const float series = exp_remainder(x, static_cast<float>(n));
  return static_cast<uint64_t>(static_cast<int64_t>(series * static_cast<float>(kFullWeight))) >> -n;
}

// A number in [0, 1], in units of 2^-32.
ISOTONE_SHARED uint64_t fraction(float value) { return static_cast<uint64_t>(value * 4294967296.0F); }

// total * part / 2^32, rounded up, for part <= 2^32.
ISOTONE_SHARED uint64_t share(uint64_t total, uint64_t part) {
  return (total >> 32) * part + (((total & 0xFFFFFFFFU) * part + 0xFFFFFFFFU) >> 32);
}

}  // namespace isotone::sampling
