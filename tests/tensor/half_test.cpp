#include "tensor/half.h"

#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <vector>

#include "tensor/codec.h"

namespace isotone {
namespace {

struct Format {
  DType type;
  int fraction_bits;
  float (*widen)(uint16_t);
  uint16_t (*narrow)(float);

  int infinity() const { return 0x7FFF >> fraction_bits << fraction_bits; }

  // By IEEE 754's definition. The code of infinity gives the next power of two.
  double magnitude(int code) const {
    const int bias = (infinity() >> fraction_bits) / 2;
    const int exponent = code >> fraction_bits;
    const int fraction = code & ((1 << fraction_bits) - 1);
    if (exponent == 0) return std::ldexp(fraction, 1 - bias - fraction_bits);
    return std::ldexp(fraction + (1 << fraction_bits), exponent - bias - fraction_bits);
  }
};

void PrintTo(const Format& format, std::ostream* out) { *out << info(format.type).name; }

uint32_t bits(float value) { return std::bit_cast<uint32_t>(value); }

using Half = testing::TestWithParam<Format>;

INSTANTIATE_TEST_SUITE_P(, Half,
                         testing::Values(Format{DType::f16, 10, f16_to_f32, f32_to_f16},
                                         Format{DType::bf16, 7, bf16_to_f32, f32_to_bf16}));

TEST_P(Half, EveryFiniteCodeWidensExactlyAndNarrowsBack) {
  const Format& format = GetParam();
  for (int code = 0; code < format.infinity(); ++code) {
    const auto value = static_cast<float>(format.magnitude(code));
    ASSERT_EQ(bits(format.widen(code)), bits(value)) << code;
    ASSERT_EQ(bits(format.widen(code | 0x8000)), bits(-value)) << code;
    ASSERT_EQ(format.narrow(value), code);
    ASSERT_EQ(format.narrow(-value), code | 0x8000);
  }
}

TEST_P(Half, NarrowingRoundsToNearestWithTiesToEven) {
  const Format& format = GetParam();
  for (int code = 0; code < format.infinity(); ++code) {
    const auto middle = static_cast<float>((format.magnitude(code) + format.magnitude(code + 1)) / 2);
    ASSERT_EQ(format.narrow(std::nextafter(middle, 0.0F)), code);
    ASSERT_EQ(format.narrow(middle), code + code % 2);
    ASSERT_EQ(format.narrow(std::nextafter(middle, INFINITY)), code + 1);
  }
}

TEST_P(Half, InfinitiesAndNaNsKeepTheirKind) {
  const Format& format = GetParam();
  EXPECT_EQ(format.widen(format.infinity()), INFINITY);
  EXPECT_EQ(format.widen(format.infinity() | 0x8000), -INFINITY);
  EXPECT_EQ(format.narrow(-INFINITY), format.infinity() | 0x8000);
  EXPECT_EQ(format.narrow(std::numeric_limits<float>::max()), format.infinity());
  for (int code = format.infinity() + 1; code < 0x8000; ++code) {
    ASSERT_TRUE(std::isnan(format.widen(code)) && std::isnan(format.widen(code | 0x8000))) << code;
  }
  // Truncating the first would give infinity, and rounding the last would give zero.
  for (const uint32_t nan : {0x7F800001U, 0x7FC00000U, 0x7FFFFFFFU, 0xFFFFFFFFU}) {
    EXPECT_GT(format.narrow(std::bit_cast<float>(nan)) & 0x7FFF, format.infinity()) << nan;
  }
}

TEST_P(Half, WholeRowsConvertLikeSingleValues) {
  const Format& format = GetParam();
  std::vector<uint16_t> codes(0x10000);
  for (size_t i = 0; i < codes.size(); ++i) codes[i] = i;
  std::vector<float> values(codes.size());
  decode(format.type, std::as_bytes(std::span(codes)).data(), values);
  for (size_t i = 0; i < codes.size(); ++i) ASSERT_EQ(bits(values[i]), bits(format.widen(i))) << i;

  for (uint32_t i = 0; i < values.size(); ++i) values[i] = std::bit_cast<float>(i * 0x10001U);
  encode(format.type, values, std::as_writable_bytes(std::span(codes)).data());
  for (size_t i = 0; i < codes.size(); ++i) ASSERT_EQ(codes[i], format.narrow(values[i])) << i;
}

}  // namespace
}  // namespace isotone
