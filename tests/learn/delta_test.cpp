#include "isotone/delta.h"

#include <gmock/gmock.h>

#include <cmath>
#include <cstring>
#include <limits>
#include <random>

#include "isotone/error.h"

namespace isotone {
namespace {

using Mode = DeltaOptions::Mode;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr size_t kFullBytes = (1000 + 37) * sizeof(float);

// Weights of size 1, each of which moves by about `step` at a time.
std::vector<NamedTensors> random_walk(int length, float step) {
  std::mt19937 random(1);
  std::normal_distribution<float> normal;
  NamedTensors now{
      {"a", {{4, 250}, std::vector<float>(1000)}}, {"b", {{37}, std::vector<float>(37)}}, {"none", {{0}}}};
  std::vector<NamedTensors> series;
  for (int index = 0; index < length; ++index) {
    for (auto& [name, tensor] : now) {
      for (float& value : tensor.values) value += normal(random) * (index == 0 ? 1 : step);
    }
    series.push_back(now);
  }
  return series;
}

float largest_error(const NamedTensors& one, const NamedTensors& other) {
  float largest = 0;
  for (const auto& [name, tensor] : one) {
    for (size_t i = 0; i < tensor.values.size(); ++i)
      largest = std::max(largest, std::abs(tensor.values[i] - other.at(name).values.at(i)));
  }
  return largest;
}

TEST(Delta, DecodingInvertsEveryFrameAndMayBeginAtAnyFullCopy) {
  for (const Mode mode : {Mode::lossless, Mode::quantised, Mode::sparse}) {
    DeltaCoder encoder({.mode = mode, .full_every = 4});
    DeltaCoder decoder;
    DeltaCoder latecomer;
    int index = 0;
    for (const NamedTensors& tensors : random_walk(10, 0.01F)) {
      const std::string frame = encoder.encode(tensors);
      EXPECT_EQ(DeltaCoder::is_full(frame), index % 4 == 0);
      EXPECT_EQ(decoder.decode(frame), encoder.reconstruction());
      EXPECT_LE(largest_error(tensors, decoder.reconstruction()), mode == Mode::lossless ? 0 : 0.05);
      if (index++ < 4) continue;
      EXPECT_EQ(latecomer.decode(frame), encoder.reconstruction());
    }
  }
}

TEST(Delta, DifferencesAreSmallerThanTheWeights) {
  const std::vector<NamedTensors> series = random_walk(2, 0.001F);
  for (const auto& [mode, share] :
       {std::pair(Mode::lossless, 0.6), {Mode::quantised, 0.16}, {Mode::sparse, 0.14}}) {
    DeltaCoder coder({.mode = mode});
    const size_t first = coder.encode(series[0]).size();
    EXPECT_LT(first, kFullBytes * (mode == Mode::quantised ? 0.25 : 1.02));
    EXPECT_LT(coder.encode(series[1]).size(), kFullBytes * share);
    EXPECT_LT(coder.encode(NamedTensors(coder.reconstruction())).size(), 100);
  }
}

TEST(Delta, WhatALossyFrameLeavesOutIsCarriedIntoTheNext) {
  const std::vector<NamedTensors> series = random_walk(30, 0.01F);
  for (const Mode mode : {Mode::quantised, Mode::sparse}) {
    DeltaCoder coder({.mode = mode, .share = 0.25, .full_every = 100});
    for (const NamedTensors& tensors : series) coder.encode(tensors);
    EXPECT_LT(largest_error(series.back(), coder.reconstruction()), mode == Mode::sparse ? 0.025 : 0.004);
    for (int again = 0; again < 4; ++again) coder.encode(series.back());
    EXPECT_LT(largest_error(series.back(), coder.reconstruction()), 1e-6);
  }
}

TEST(Delta, ADecoderGoesOnWithTheSeriesAsItsEncoderWould) {
  const std::vector<NamedTensors> series = random_walk(6, 0.01F);
  DeltaCoder first({.mode = Mode::quantised, .full_every = 4});
  DeltaCoder restarted = first;
  for (int index = 0; index < 2; ++index) restarted.decode(first.encode(series[index]));
  for (int index = 2; index < 6; ++index)
    EXPECT_EQ(restarted.encode(series[index]), first.encode(series[index]));
}

TEST(Delta, OnlyTheLosslessModeTakesAnyBits) {
  using Limits = std::numeric_limits<float>;
  std::vector<float> values{
      0, -0.0F, Limits::quiet_NaN(), -Limits::infinity(), Limits::denorm_min(), Limits::max()};
  DeltaCoder lossless;
  for (size_t turn = 0; turn < values.size(); ++turn) {
    std::rotate(values.begin(), values.begin() + 1, values.end());
    lossless.encode({{"odd", {{6}, values}}});
    EXPECT_EQ(std::memcmp(lossless.reconstruction().at("odd").values.data(), values.data(), 24), 0);
  }
  for (const Mode mode : {Mode::quantised, Mode::sparse}) {
    DeltaCoder lossy({.mode = mode});
    EXPECT_THAT(
        [&] {
          lossy.encode({{"odd", {{6}, values}}});
        },
        ThrowsMessage<Error>(HasSubstr("odd has nan")));
    EXPECT_TRUE(lossy.reconstruction().empty());
  }
}

TEST(Delta, ANewShapeOrAResetBeginsWithAFullCopy) {
  DeltaCoder coder;
  coder.encode({{"a", {{1, 2}, {1, 2}}}});
  EXPECT_TRUE(DeltaCoder::is_full(coder.encode({{"a", {{2, 1}, {1, 2}}}})));
  EXPECT_FALSE(DeltaCoder::is_full(coder.encode({{"a", {{2, 1}, {1, 3}}}})));
  coder.reset();
  EXPECT_TRUE(DeltaCoder::is_full(coder.encode({{"a", {{2, 1}, {1, 3}}}})));
  EXPECT_THAT(
      [&] {
        coder.encode({{"a", {{2, 1}, {1}}}});
      },
      ThrowsMessage<Error>(HasSubstr("its shape has 2")));
  EXPECT_THROW(DeltaCoder({.bits = 1}), Error);
}

TEST(Delta, ADamagedOrMisplacedFrameIsRefusedAndChangesNothing) {
  DeltaCoder encoder;
  const std::string first = encoder.encode({{"a", {{2}, {1, 2}}}});
  const std::string second = encoder.encode({{"a", {{2}, {1, 3}}}});
  const std::string third = encoder.encode({{"a", {{2}, {4, 3}}}});
  DeltaCoder decoder;
  decoder.encode({{"a", {{2}, {7, 7}}}});
  EXPECT_THAT([&] { decoder.decode(second); }, ThrowsMessage<Error>(HasSubstr("in order")));
  decoder.decode(first);
  EXPECT_THAT([&] { decoder.decode(third); }, ThrowsMessage<Error>(HasSubstr("in order")));
  for (size_t at = 0; at < second.size(); ++at) {
    std::string damaged = second;
    damaged[at] ^= 4;
    EXPECT_THROW(decoder.decode(damaged), Error);
    EXPECT_THROW(decoder.decode(second.substr(0, at)), Error);
  }
  decoder.decode(second);
  EXPECT_EQ(decoder.decode(third), encoder.reconstruction());
}

}  // namespace
}  // namespace isotone
