// The one exponential and the one reduction tree that every kernel uses.
#pragma once

namespace isotone::cpu {
namespace {

constexpr float kLog2E = 1.44269504F;
constexpr float kInfinity = __builtin_inff();

// 2^x within 3e-7. It is exactly 1 at 0 and exactly 0 from -126.5 down, stays finite, and keeps NaN.
ISOTONE_INLINE Floats exp2(Floats x) {
  x = min(splat(127.0F), max(splat(-127.0F), x));
  // The low bits of the sum hold the nearest integer plus the exponent's bias.
  const Floats shifter = splat(0x1.8p23F + 127);
  const Floats whole = x + shifter;
  const Floats rest = x - (whole - shifter);
  Floats power = splat(0.00132647269F);
  ISOTONE_UNROLL
  for (const float coefficient : {0.00967151266F, 0.0555073374F, 0.240222421F, 0.693146978F, 1.0F}) {
    power = fma(power, rest, splat(coefficient));
  }
  return power * as<Floats>(as<Words>(whole) << 23);
}

ISOTONE_INLINE Floats sigmoid(Floats x) { return 1.0F / (1.0F + exp2(x * -kLog2E)); }

// Within 3e-7, absolutely.
ISOTONE_INLINE Floats tanh(Floats x) {
  const Floats power = exp2(x * (-2 * kLog2E));
  return (1.0F - power) / (1.0F + power);
}

// A long sum runs in sixteen lanes at every vector width: element i goes to lane i mod 16.
constexpr int kSumLanes = 16;
constexpr int kSumVectors = kSumLanes / kLanes;

ISOTONE_INLINE float total_of(const void* sum_lanes) {
  using Quarter = float __attribute__((vector_size(16)));
  const auto quarter = [&](int i) { return load<Quarter>(static_cast<const float*>(sum_lanes) + 4 * i); };
  const Quarter four = (quarter(0) + quarter(2)) + (quarter(1) + quarter(3));
  return (four[0] + four[2]) + (four[1] + four[3]);
}

ISOTONE_INLINE Ints lane_numbers() {
  static constexpr int32_t kNumbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return load<Ints>(kNumbers);
}

}  // namespace
}  // namespace isotone::cpu
