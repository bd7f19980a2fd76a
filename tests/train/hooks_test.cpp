// The update buffer and the layer scheduler.
#include <gtest/gtest.h>

#include <cmath>
#include <set>

#include "isotone/layer_scheduler.h"
#include "isotone/update_buffer.h"
#include "train/messages.h"
#include "train/random.h"

namespace isotone::training {
namespace {

FloatTensor vector_of(std::vector<float> values) { return {{std::ssize(values)}, std::move(values)}; }

TEST(UpdateBuffer, SumsGradientsAndTokensByName) {
  UpdateBuffer buffer;
  buffer.add({{"a", vector_of({1, 2})}}, 3);
  buffer.add({{"a", vector_of({10, 20})}, {"b", vector_of({5})}}, 4);
  EXPECT_EQ(buffer.tokens(), 7);
  const UpdateBuffer::Update update = buffer.flush();
  EXPECT_EQ(update.tokens, 7);
  EXPECT_EQ(update.gradients, (NamedTensors{{"a", vector_of({11, 22})}, {"b", vector_of({5})}}));
  EXPECT_TRUE(buffer.flush().gradients.empty());
}

TEST(UpdateBuffer, WhatWasFlushedOutlivesLaterUseAndTheBuffer) {
  auto buffer = std::make_unique<UpdateBuffer>();
  buffer->add({{"a", vector_of({1, 2})}}, 1);
  const UpdateBuffer::Update update = buffer->flush();
  buffer->add({{"a", vector_of({7, 7})}}, 1);
  buffer->reset();
  buffer = nullptr;
  EXPECT_EQ(update.gradients.at("a").values, (std::vector<float>{1, 2}));
}

TEST(UpdateBuffer, RefusesAChangedShapeOrANaNAndKeepsItsSums) {
  UpdateBuffer buffer;
  buffer.add({{"a", vector_of({1, 2})}, {"b", vector_of({3, 4})}}, 1);
  const auto add = [&](const FloatTensor& b) { buffer.add({{"a", vector_of({1, 1})}, {"b", b}}, 1); };
  expect_part(error_of([&] { add({{1, 2}, {1, 1}}); }), "[1, 2], but had [2]");
  expect_part(error_of([&] { add({{2}, {1}}); }), "its shape needs 2");
  expect_part(error_of([&] { add(vector_of({1, NAN})); }), "of b is not finite");
  EXPECT_THROW(add(vector_of({INFINITY, 1})), Error);
  EXPECT_EQ(buffer.tokens(), 1);
  EXPECT_EQ(buffer.flush().gradients.at("a").values, (std::vector<float>{1, 2}));
  EXPECT_THROW(add(vector_of({1})), Error);
  buffer.reset();
  add(vector_of({1}));
  EXPECT_EQ(buffer.tokens(), 1);
}

TEST(LayerScheduler, RanksByMagnitudeAndNotByASum) {
  LayerScheduler scheduler({.layers = 2, .max_active = 1});
  scheduler.observe({{"layers.0.up", vector_of({100, -100})}, {"layers.1.up", vector_of({0.001F, 0})}});
  EXPECT_EQ(scheduler.choose(), (std::vector{0}));
  EXPECT_THROW(scheduler.observe({{"layers.1.up", vector_of({NAN})}}), Error);
  EXPECT_EQ(scheduler.choose(), (std::vector{0}));
  scheduler.reset();
  EXPECT_EQ(scheduler.choose(), (std::vector{1}));
}

TEST(LayerScheduler, KeepsToItsLimitStarvesNoLayerAndResumes) {
  const LayerScheduler::Options options{.layers = 6, .max_active = 2, .probe_period = 3};
  LayerScheduler scheduler(options);
  std::vector<int> last(6);
  std::vector<int> counts(6);
  for (int step = 0; step < 100; ++step) {
    LayerScheduler resumed(options);
    resumed.restore(scheduler.state());
    const std::vector<int> chosen = scheduler.choose();
    ASSERT_EQ(std::set(chosen.begin(), chosen.end()).size(), 2);
    EXPECT_EQ(resumed.choose(), chosen);
    for (const int layer : chosen) {
      scheduler.observe(
          {{"h." + std::to_string(layer) + ".w", vector_of({layer == 2 ? 50.0F : 1.0F + layer})}});
      last[layer] = step;
      ++counts[layer];
    }
    for (const int seen : last) ASSERT_LE(step - seen, 6 * 3);
  }
  EXPECT_GT(counts[2], 95);
  EXPECT_GT(counts[5], 60);
}

}  // namespace
}  // namespace isotone::training
