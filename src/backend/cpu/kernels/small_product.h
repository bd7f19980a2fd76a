// The products of attention: a few rows of floats with a block of the cache, as it is stored.
#pragma once

#include "backend/cpu/kernel_set.h"

namespace isotone::cpu {
namespace {

constexpr int kQueryTile = 6;

// The 4-bit codes of one lane in two rows.
enum class Nibbles : uint8_t {};

template <class Element>
constexpr bool kIsCode = sizeof(Element) == 1;
template <class Element>
constexpr int kRowsTogether = 1;
template <>
constexpr int kRowsTogether<Nibbles> = 2;

// Row `part` of those that lie together. Codes come without their scale.
ISOTONE_INLINE Floats load_elements(const float* at, int /*part*/) { return load<Floats>(at); }
ISOTONE_INLINE Floats load_elements(const uint16_t* at, int /*part*/) { return load_halves(at); }
ISOTONE_INLINE Floats load_elements(const uint8_t* at, int /*part*/) {
  return to_floats(load_bytes(at)) - 127.5F;
}
ISOTONE_INLINE Floats load_elements(const Nibbles* at, int part) {
  return to_floats(part == 0 ? load_bytes(at) & 15 : load_bytes(at) >> 4) - 7.5F;
}

// The cache that comes next, fetched a line for each line used. Memory is fastest when read as several
// streams, so the lines are taken from kStreams places in turn.
struct Lookahead {
  static constexpr unsigned kStreams = 16;
  const std::byte* streams[kStreams];

  ISOTONE_INLINE void fetch(unsigned line) const {
    __builtin_prefetch(streams[line % kStreams] + line / kStreams * kCacheLine, 0, 2);
  }
};

// out[query, lane] = carry[query] * out[query, lane] + sum over i of left[query, i] * right[i, lane]
template <class Element>
struct SmallProduct {
  const float* left;
  int left_stride;
  const Element* right;
  int lanes;           // also the stride of `right`
  int depth;           // a multiple of kRowsTogether
  const float* carry;  // null starts from zero
  float* out;
  int out_stride;
  const Lookahead* lookahead;  // null to fetch nothing
};

template <int kQueries, int kVectors, class Element>
ISOTONE_INLINE void multiply_lanes(const SmallProduct<Element>& job, int query, int lane) {
  float* out = job.out + query * job.out_stride + lane;
  Floats sums[kQueries][kVectors];
  ISOTONE_UNROLL
  for (int i = 0; i < kQueries * kVectors; ++i) {
    const int q = i / kVectors;
    sums[q][i % kVectors] =
        job.carry == nullptr
            ? Floats{}
            : load<Floats>(out + q * job.out_stride + i % kVectors * kLanes) * job.carry[query + q];
  }
  const float* left = job.left + query * job.left_stride;
  const Element* right = job.right + lane;
  constexpr int kStepBytes = kVectors * kLanes * sizeof(Element);
  const bool fetches = job.lookahead != nullptr && query == 0;
  constexpr int kRows = kRowsTogether<Element>;
  unsigned used = lane * (job.depth / kRows) * sizeof(Element);
  for (int i = 0; i < job.depth; i += kRows, right += job.lanes, used += kStepBytes) {
    if (fetches && (kStepBytes >= kCacheLine || used % kCacheLine == 0)) {
      ISOTONE_UNROLL
      for (int line = 0; line * kCacheLine < kStepBytes; ++line)
        job.lookahead->fetch(used / kCacheLine + line);
    }
    ISOTONE_UNROLL
    for (int part = 0; part < kRows; ++part) {
      Floats row[kVectors];
      ISOTONE_UNROLL
      for (int v = 0; v < kVectors; ++v) row[v] = load_elements(right + v * kLanes, part);
      ISOTONE_UNROLL
      for (int q = 0; q < kQueries; ++q) {
        const Floats factor = splat(left[q * job.left_stride + i + part]);
        ISOTONE_UNROLL
        for (int v = 0; v < kVectors; ++v) sums[q][v] = fma(factor, row[v], sums[q][v]);
      }
    }
  }
  ISOTONE_UNROLL
  for (int i = 0; i < kQueries * kVectors; ++i) {
    store(out + i / kVectors * job.out_stride + i % kVectors * kLanes, sums[i / kVectors][i % kVectors]);
  }
}

template <int kQueries, class Element>
void multiply_queries(const SmallProduct<Element> job, int query, int count) {
  if constexpr (kQueries > 1) {
    if (count < kQueries) return multiply_queries<kQueries - 1>(job, query, count);
  }
  constexpr int kWide = kAttentionVectors * kLanes;
  int lane = 0;
  for (; lane + kWide <= job.lanes; lane += kWide)
    multiply_lanes<kQueries, kAttentionVectors>(job, query, lane);
  if constexpr (kWide > 16) {
    for (; lane < job.lanes; lane += kLanes) multiply_lanes<kQueries, 1>(job, query, lane);
  }
}

template <class Element>
void widen(const SmallProduct<Element> job, float* widened) {
  constexpr int kRows = kRowsTogether<Element>;
  unsigned at = 0;
  for (int i = 0; i < job.depth; i += kRows, widened += kRows * job.lanes) {
    for (int lane = 0; lane < job.lanes; lane += kLanes, at += kLanes) {
      if (at * sizeof(Element) % kCacheLine == 0) job.lookahead->fetch(at * sizeof(Element) / kCacheLine);
      ISOTONE_UNROLL
      for (int part = 0; part < kRows; ++part)
        store(widened + part * job.lanes + lane, load_elements(job.right + at, part));
    }
  }
}

// With many queries it pays to widen the elements once, into `widened`.
template <class Element>
void multiply_small(const SmallProduct<Element>& job, int queries, float* widened) {
  if constexpr (sizeof(Element) < sizeof(float)) {
    if (queries > 3 * kQueryTile) {
      widen(job, widened);
      return multiply_small<float>({job.left, job.left_stride, widened, job.lanes, job.depth, job.carry,
                                    job.out, job.out_stride, nullptr},
                                   queries, nullptr);
    }
  }
  for (int query = 0, tiles = (queries + kQueryTile - 1) / kQueryTile; tiles > 0; --tiles) {
    const int count = (queries - query + tiles - 1) / tiles;
    multiply_queries<kQueryTile>(job, query, count);
    query += count;
  }
}

}  // namespace
}  // namespace isotone::cpu
