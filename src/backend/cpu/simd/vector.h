// What every instruction set shares: vector types with the compiler's own operators, and loads and
// stores. The including header has defined kLanes.
#pragma once

#include <cstdint>
#include <cstring>

#define ISOTONE_INLINE inline __attribute__((always_inline))
// Unrolling keeps tiles in registers. Where speed matters less it only slows the build.
#if defined(ISOTONE_ROLLED_LOOPS) || defined(__SANITIZE_ADDRESS__)
#define ISOTONE_UNROLL
#else
#define ISOTONE_UNROLL _Pragma("GCC unroll 32")
#endif

// Kernel code has internal linkage, so that one instruction set's copy never stands in for another's.
namespace isotone::cpu {
namespace {

using Floats = float __attribute__((vector_size(4 * kLanes)));
using Ints = int32_t __attribute__((vector_size(4 * kLanes)));
using Words = uint32_t __attribute__((vector_size(4 * kLanes)));

struct TileShape {
  int vectors;
  int tokens;
};

// How one core draws the most from memory: in so many sequential streams, each fetched so far ahead.
struct StreamShape {
  int streams;
  int bytes_ahead;
  int locality = 3;  // as __builtin_prefetch takes it: 3 is the first-level cache, and 2 the second
  int tokens = 4;    // the most whose sums share the registers
};

template <class To, class From>
ISOTONE_INLINE To as(From from) {
  return __builtin_bit_cast(To, from);
}

template <class T>
ISOTONE_INLINE T load(const void* at) {
  T value;
  std::memcpy(&value, at, sizeof(T));
  return value;
}

template <class T>
ISOTONE_INLINE void store(void* at, T value) {
  std::memcpy(at, &value, sizeof(T));
}

ISOTONE_INLINE Floats splat(float value) { return value - Floats{}; }
ISOTONE_INLINE Words splat(uint32_t value) { return value + Words{}; }
ISOTONE_INLINE Floats to_floats(Words value) { return __builtin_convertvector(as<Ints>(value), Floats); }

ISOTONE_INLINE int lesser(int a, int b) { return a < b ? a : b; }
ISOTONE_INLINE int greater(int a, int b) { return a > b ? a : b; }

// The first `count` lanes, or all of them; the rest read as zero.
ISOTONE_INLINE Floats load_up_to(const float* at, int count) {
  if (count >= kLanes) [[likely]] {
    return load<Floats>(at);
  }
  float lanes[kLanes] = {};
  if (count > 0) std::memcpy(lanes, at, count * sizeof(float));
  return load<Floats>(lanes);
}

ISOTONE_INLINE void store_up_to(float* at, int count, Floats value) {
  if (count >= kLanes) [[likely]] {
    return store(at, value);
  }
  float lanes[kLanes];
  store(lanes, value);
  if (count > 0) std::memcpy(at, lanes, count * sizeof(float));
}

}  // namespace
}  // namespace isotone::cpu
