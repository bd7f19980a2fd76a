#include "tensor/codec.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <numbers>
#include <random>
#include <string>
#include <vector>

#include "system/mapped_file.h"

namespace isotone {
namespace {

using Floats = std::vector<float>;

struct Case {
  DType type;
  // The relative RMS error of llama.cpp's quantiser on gaussian(8192, 0.02F), rounded up.
  double bound;
};

constexpr Case kCases[] = {
    {DType::q8_0, 0.00539}, {DType::q4_0, 0.0856}, {DType::q4_1, 0.078},   {DType::q5_0, 0.0427},
    {DType::q5_1, 0.0377},  {DType::q2_k, 0.297},  {DType::q3_k, 0.152},   {DType::q4_k, 0.0714},
    {DType::q5_k, 0.0362},  {DType::q6_k, 0.0177}, {DType::iq4_nl, 0.076}, {DType::iq4_xs, 0.0766},
};

void PrintTo(const Case& test, std::ostream* out) { *out << info(test.type).name; }

// Box and Muller's method, since std::normal_distribution differs between standard libraries.
Floats gaussian(int count, float deviation) {
  std::mt19937 random(1);
  const auto uniform = [&] { return (static_cast<double>(random()) + 0.5) * 0x1p-32; };
  Floats values(count);
  for (float& value : values) {
    const double radius = std::sqrt(-2 * std::log(uniform()));
    value = deviation * static_cast<float>(radius * std::cos(2 * std::numbers::pi * uniform()));
  }
  return values;
}

std::vector<std::byte> encoded(DType type, std::span<const float> values) {
  std::vector<std::byte> bytes(byte_size(type, std::ssize(values)));
  encode(type, values, bytes.data());
  return bytes;
}

Floats round_trip(DType type, const Floats& values) {
  Floats result(values.size());
  decode(type, encoded(type, values).data(), result);
  return result;
}

double relative_error(DType type, const Floats& values) {
  const Floats result = round_trip(type, values);
  double error = 0;
  double total = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    error += std::pow(static_cast<double>(result[i]) - values[i], 2);
    total += std::pow(static_cast<double>(values[i]), 2);
  }
  return std::sqrt(error / total);
}

TEST(Decode, EveryTypeGivesTheBitsThatTheGgufPackageDoes) {
  for (const DTypeInfo& type : kDTypes) {
    const MappedFile file("tensor/blocks/" + std::string(type.name) + ".bin");
    Floats values(1024);
    const size_t split = byte_size(type.type, std::ssize(values));
    ASSERT_EQ(file.bytes().size(), split + values.size() * sizeof(float)) << type.name;
    std::vector<uint32_t> expected(values.size());
    std::memcpy(expected.data(), &file.bytes()[split], values.size() * sizeof(float));
    decode(type.type, file.bytes().data(), values);
    for (size_t i = 0; i < values.size(); ++i) {
      ASSERT_EQ(std::bit_cast<uint32_t>(values[i]), expected[i]) << type.name << " value " << i;
    }
  }
}

TEST(Codec, BytesNeedNoAlignmentAndNothingBeyondThemIsWritten) {
  const Floats values = gaussian(256, 1);
  for (const DTypeInfo& type : kDTypes) {
    std::vector<std::byte> bytes(byte_size(type.type, 256) + 2, std::byte{0xA5});
    encode(type.type, values, &bytes[1]);
    EXPECT_EQ(bytes.front(), std::byte{0xA5}) << type.name;
    EXPECT_EQ(bytes.back(), std::byte{0xA5}) << type.name;
    Floats result(256);
    decode(type.type, &bytes[1], result);
    EXPECT_EQ(result, round_trip(type.type, values)) << type.name;
  }
}

TEST(Codec, EveryQuantisedTypeHasACase) {
  for (const DTypeInfo& type : kDTypes) {
    // Its scales are powers of two, so it keeps other promises, tested below.
    if (type.type == DType::mxfp4) continue;
    EXPECT_EQ(std::ranges::count(kCases, type.type, &Case::type), is_quantised(type.type)) << type.name;
  }
}

// The bound is that of the gguf package's quantiser, rounded up.
TEST(Mxfp4, ErrorIsNoWorseThanThatOfLlamaCppAtAnyMagnitude) {
  for (const float deviation : {1e-30F, 0.02F, 7000.0F, 1e30F}) {
    EXPECT_LE(relative_error(DType::mxfp4, gaussian(8192, deviation)), 0.1129) << deviation;
  }
}

TEST(Mxfp4, WhatItDecodesItEncodesWithoutLoss) {
  for (const float deviation : {0.0F, 1e-42F, 1e-38F, 1.0F, 5e37F}) {
    const Floats values = round_trip(DType::mxfp4, gaussian(1024, deviation));
    EXPECT_EQ(round_trip(DType::mxfp4, values), values) << deviation;
  }
}

TEST(Mxfp4, AValueThatIsNotFiniteTurnsItsBlockAndNoOtherToInfinity) {
  for (const float bad : {NAN, INFINITY, -INFINITY}) {
    Floats values(96, 1.5F);
    values[40] = bad;
    const Floats result = round_trip(DType::mxfp4, values);
    for (int i = 0; i < 96; ++i) ASSERT_EQ(result[i], i / 32 == 1 ? INFINITY : 1.5F) << bad << " at " << i;
  }
}

using Encode = testing::TestWithParam<Case>;

INSTANTIATE_TEST_SUITE_P(, Encode, testing::ValuesIn(kCases));

TEST_P(Encode, ErrorIsNoWorseThanThatOfLlamaCpp) {
  EXPECT_LE(relative_error(GetParam().type, gaussian(8192, 0.02F)), GetParam().bound);
}

TEST_P(Encode, ErrorHardlyDependsOnMagnitude) {
  for (const float deviation : {1e-3F, 1.0F, 7000.0F}) {
    EXPECT_LE(relative_error(GetParam().type, gaussian(2048, deviation)), 1.1 * GetParam().bound)
        << deviation;
  }
}

TEST_P(Encode, ValuesOfOneSignSurvive) {
  for (const float sign : {1.0F, -1.0F}) {
    Floats values = gaussian(512, 1);
    for (float& value : values) value = sign * (value + 5);
    EXPECT_LE(relative_error(GetParam().type, values), GetParam().bound) << sign;
  }
}

TEST_P(Encode, ConstantsAndLoneValuesLoseOnlyTheRoundingOfAScaleAndAnOffset) {
  const DType type = GetParam().type;
  // IQ4's nearest level to zero is 1, and its furthest are -127 and 113.
  const float tolerance = type == DType::iq4_nl || type == DType::iq4_xs ? 1.0F / 112 : 2 * 0x1p-11F;
  for (const float value : {0.37F, -0.37F, 30000.0F, -30000.0F}) {
    for (const float rest : {value, 0.0F}) {
      Floats values(256, rest);
      values[77] = value;
      const Floats result = round_trip(type, values);
      for (int i = 0; i < 256; ++i) ASSERT_NEAR(result[i], values[i], tolerance * std::abs(value)) << value;
    }
  }
}

TEST_P(Encode, ZerosStayZeroAndTinyValuesStayTiny) {
  EXPECT_EQ(round_trip(GetParam().type, Floats(256)), Floats(256));
  for (const float deviation : {1e-9F, 1e-19F, 1e-30F, 1e-42F}) {
    for (const float value : round_trip(GetParam().type, gaussian(256, deviation))) {
      ASSERT_LE(std::abs(value), 1e-7F) << deviation;
    }
  }
}

TEST_P(Encode, AValueThatCannotBeStoredTurnsItsBlockAndNoOtherToNaN) {
  const DType type = GetParam().type;
  const int block = info(type).block_values;
  const Floats clean = gaussian(3 * block, 1);
  const Floats expected = round_trip(type, clean);
  for (const float bad : {NAN, INFINITY, -INFINITY, 3e38F, -1e20F, 1e10F}) {
    for (const int position : {block, 2 * block - 1}) {
      Floats values = clean;
      values[position] = bad;
      const Floats result = round_trip(type, values);
      for (int i = 0; i < 3 * block; ++i) {
        ASSERT_TRUE(i / block == 1 ? std::isnan(result[i]) : result[i] == expected[i]) << bad << " at " << i;
      }
    }
  }
}

TEST_P(Encode, ABlocksBytesDependOnItsOwnValuesAlone) {
  const DType type = GetParam().type;
  const int block = info(type).block_values;
  const Floats values = gaussian(11 * block, 0.1F);
  std::vector<std::byte> apart;
  for (int i = 0; i < 11; ++i) {
    for (const std::byte byte : encoded(type, std::span(values).subspan(i * block, block)))
      apart.push_back(byte);
  }
  EXPECT_EQ(encoded(type, values), apart);
}

}  // namespace
}  // namespace isotone
