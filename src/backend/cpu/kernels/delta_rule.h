// The gated delta rule for one head. Lanes are value dimensions, which never mix, so a few strips of
// the state stay in the first-level cache while all the tokens pass.
#pragma once

#include "backend/cpu/kernel_set.h"
#include "backend/cpu/kernels/math.h"

namespace isotone::cpu {
namespace {

ISOTONE_INLINE float dot_rows(const float* a, const float* b, int count) {
  Floats sums[kSumVectors] = {};
  for (int first = 0; first < count; first += kSumLanes) {
    ISOTONE_UNROLL
    for (int v = 0; v < kSumVectors; ++v) {
      const int i = lesser(first + v * kLanes, count);
      sums[v] = fma(load_up_to(a + i, count - i), load_up_to(b + i, count - i), sums[v]);
    }
  }
  return total_of(sums);
}

template <int kVectors>
void delta_columns(const DeltaJob& job, int column) {
  float* state[kVectors];
  ISOTONE_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    const int first = column + v * kLanes;
    state[v] = job.state + first / kDeltaStrip * job.key_dim * kDeltaStrip + first % kDeltaStrip;
  }
  const int key_dim = job.key_dim;
  for (int64_t t = 0; t < job.count; ++t) {
    const DeltaToken token = job.tokens[t];
    const float* query = job.queries + t * job.input_stride;
    const float* key = job.keys + t * job.input_stride;
    const float* value = job.values + t * job.input_stride + column;
    float* output = job.output + t * job.output_stride + column;
    for (int i = 0; i < key_dim; i += kCacheLine / sizeof(float)) {
      __builtin_prefetch(query + job.input_stride + i);
      __builtin_prefetch(key + job.input_stride + i);
    }
    // Both are read from the old state, so that one pass gives them.
    Floats recalled[kVectors] = {};
    Floats answered[kVectors] = {};
    ISOTONE_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      __builtin_prefetch(value + job.input_stride + v * kLanes);
      __builtin_prefetch(output + job.output_stride + v * kLanes);
    }
    for (int i = 0; i < key_dim; ++i) {
      ISOTONE_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const auto old = load<Floats>(state[v] + i * kDeltaStrip);
        recalled[v] = fma(old, splat(key[i]), recalled[v]);
        answered[v] = fma(old, splat(query[i]), answered[v]);
      }
    }
    Floats changes[kVectors];
    ISOTONE_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const int left = job.value_dim - column - v * kLanes;
      const Floats error =
          fma(recalled[v], splat(-token.decay * token.key_scale), load_up_to(value + v * kLanes, left));
      changes[v] = error * (token.write * token.key_scale);
      store_up_to(output + v * kLanes, left,
                  fma(changes[v], splat(token.overlap), answered[v] * token.decay) * token.query_scale);
    }
    for (int i = 0; i < key_dim; ++i) {
      const Floats factor = splat(key[i]);
      ISOTONE_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        float* at = state[v] + i * kDeltaStrip;
        store(at, fma(changes[v], factor, load<Floats>(at) * token.decay));
      }
    }
  }
}

inline void delta_rule(const DeltaJob& job) {
  constexpr float kEpsilon = 1e-6F;
  for (int64_t t = 0; t < job.count; ++t) {
    const float* query = job.queries + t * job.input_stride;
    const float* key = job.keys + t * job.input_stride;
    for (int i = 0; i < job.key_dim; i += kCacheLine / sizeof(float)) {
      __builtin_prefetch(query + 2 * job.input_stride + i);
      __builtin_prefetch(key + 2 * job.input_stride + i);
    }
    job.tokens[t].query_scale = 1 / __builtin_sqrtf((dot_rows(query, query, job.key_dim) + kEpsilon) *
                                                    static_cast<float>(job.key_dim));
    job.tokens[t].key_scale = 1 / __builtin_sqrtf(dot_rows(key, key, job.key_dim) + kEpsilon);
    job.tokens[t].overlap = dot_rows(query, key, job.key_dim);
  }
  constexpr int kWide = 4;
  int column = 0;
  for (; column + kWide * kLanes <= job.value_dim; column += kWide * kLanes)
    delta_columns<kWide>(job, column);
  for (; column < job.value_dim; column += kLanes) delta_columns<1>(job, column);
}

}  // namespace
}  // namespace isotone::cpu
