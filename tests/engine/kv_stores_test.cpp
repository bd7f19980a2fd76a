// The stores of codes in whole models: how they are chosen, how large they are, and that caches change
// nothing.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "engine/load/kv_choice.h"
#include "engine/replies.h"
#include "engine/scratch_folder.h"
#include "program/kv_layout.h"

namespace isotone {
namespace {

using Overrides = std::vector<Setting>;

Overrides storing(const std::string& store, Overrides more = {}) {
  more.push_back({"kvcache.kvDtype", store});
  if (store == "tiered") more.push_back({"kvcache.tiering.hotWindow", "64"});
  return more;
}

std::string store_of(const Overrides& settings) {
  return kv_store_name(read_kv_store(read_config({.settings = settings}).values()), DType::f16);
}

TEST(KvChoice, EachOfTheSettingsCanNameAStoreButTheyMustAgree) {
  EXPECT_EQ(store_of({{"kvcache.kvDtype", "q4"}, {"kvcache.layout", "contiguous"}}), "q4");
  EXPECT_EQ(store_of({{"kvcache.layout", "bdpa"}}), "basis");
  EXPECT_EQ(store_of({{"kvcache.layout", "tiered"}}), "tiered q8");
  EXPECT_EQ(store_of({{"kvcache.tiering.mode", "int4"}}), "tiered q4");
  EXPECT_THROW(store_of({{"kvcache.kvDtype", "q8"}, {"kvcache.layout", "bdpa"}}), Error);
}

TEST(KvChoice, ATieredStoreIsNeverLargerThanThePlainOne) {
  int tiered = 0;
  int warnings = 0;
  const Warn warn = [&](std::string_view) { ++warnings; };
  for (const char* fixture : {"fixtures/llama", "fixtures/gemma4", "fixtures/mistral"}) {
    const LoadedModel model = load_model(*open_model(fixture), {});
    const auto bytes = [&](const Runtime& runtime) {
      const SchedulerOptions& schedule = runtime.schedule;
      const KvBytes each =
          kv_bytes(model.program.cache_layers, runtime.kv_store, DType::f16, schedule.state.window > 0);
      return each.position * schedule.pages + each.window_position * schedule.state.window_blocks;
    };
    for (const int context : {512, 4096, 1 << 15}) {
      Settings settings{.device = "cpu", .threads = 1, .chunk = 2048};
      const int64_t plain = bytes(make_runtime(model, {.context = context}, settings, warn));
      settings.kv_type = "tiered";
      const Runtime runtime = make_runtime(model, {.context = context}, settings, warn);
      EXPECT_LE(bytes(runtime), plain) << fixture << " " << context;
      tiered += runtime.kv_store.kind == KvStore::Kind::tiered ? 1 : 0;
    }
  }
  EXPECT_GE(tiered, 3);
  EXPECT_EQ(warnings, 9 - tiered);
}

// Turn by turn, a conversation leaves a window of hot blocks behind at the end of each.
TEST(KvChoice, FinishedTurnsKeepOnlyTheHotBlocksThatTheirCodesPayFor) {
  Scheduler scheduler(
      {.pages = 100, .state = {.window = 65, .window_blocks = 100}, .kept_window_share = 0.25});
  const Ids ids = random_ids(size_t{40} * 128, 1);
  for (int end = 128; end <= std::ssize(ids); end += 128) {
    Sequence turn{.tokens = {ids.begin(), ids.begin() + end}, .first_output = end - 1};
    scheduler.add(turn);
    while (!scheduler.plan().parts.empty()) scheduler.commit(0);
    EXPECT_EQ(turn.reused, end - 128);
    scheduler.remove(turn);
  }
  int resumable = 0;
  for (int end = 128; end <= std::ssize(ids); end += 128)
    resumable += scheduler.find(std::span(ids).first(end)).resumable == end ? 1 : 0;
  EXPECT_EQ(resumable, 20);
}

// The median of the rows' relative errors, since any rounding may send a few rows to other experts.
double typical_error(const std::vector<float>& found, const std::vector<float>& expected, size_t rows) {
  std::vector<double> errors;
  for (size_t width = expected.size() / rows, first = 0; first < expected.size(); first += width) {
    double difference = 0;
    double size = 0;
    for (size_t i = first; i < first + width; ++i) {
      difference += std::pow(found[i] - expected[i], 2);
      size += std::pow(expected[i], 2);
    }
    errors.push_back(std::sqrt(difference / size));
  }
  std::sort(errors.begin(), errors.end());
  return errors[rows / 2];
}

// Random weights differ in how much they magnify an error, but four bits fewer make it 17 times as large.
TEST(KvStores, LoseWhatTheirBitsSuggestInEveryKindOfAttention) {
  const Ids ids = random_ids(140, 1);
  for (const char* fixture : {"gemma2", "gemma4", "gpt-oss", "phi3", "qwen35", "smollm3"}) {
    bool kept_f16 = false;
    const auto logits = [&](const std::string& store) {
      const Warn warn = [&](std::string_view text) { kept_f16 = text.ends_with("using f16"); };
      return shared_engine(std::string("fixtures/") + fixture, storing(store), warn).logits(ids, 129);
    };
    const std::vector<float> plain = logits("f16");
    const auto error = [&](const std::string& store) { return typical_error(logits(store), plain, 11); };
    const double q8 = error("q8");
    EXPECT_LT(q8, 0.04) << fixture;
    EXPECT_LT(error("q4"), 34 * q8) << fixture;
    EXPECT_LT(error("basis"), 34 * q8) << fixture;
    const double tiered = error("tiered");
    EXPECT_LT(tiered, q8) << fixture;
    EXPECT_EQ(tiered == 0, kept_f16) << fixture;
  }
}

class EachStore : public testing::TestWithParam<std::string> {};

TEST_P(EachStore, RepliesTheSameFromMemoryFromDiskAndAfterEviction) {
  const Ids prompt = random_ids(203, 2);
  const Ids edited = joined({prompt.begin(), prompt.begin() + 150}, random_ids(30, 3));
  const std::vector<int> ends{150};
  for (const std::string& model : kKindsOfModel) {
    const auto cold = [&](const Ids& ids) {
      Engine engine = shared_engine(model, storing(GetParam()));
      return sample(engine, ids, 4);
    };
    const Text expected = cold(edited);
    const ScratchFolder scratch;
    const Setting folder{"kvcache.directory", scratch.path("cache")};
    int cached = 0;
    {
      Engine engine = shared_engine(
          model, storing(GetParam(), {folder, {"engine.chunk", "37"}, {"kvcache.pageSize", "128"}}));
      EXPECT_EQ(sample(engine, prompt, 4, nullptr, ends), cold(prompt)) << model;
      EXPECT_EQ(sample(engine, edited, 4, &cached), expected) << model;
      EXPECT_GE(cached, 150) << model;
    }
    Engine restarted = shared_engine(model, storing(GetParam(), {folder}));
    EXPECT_EQ(sample(restarted, edited, 4, &cached), expected) << model;
    EXPECT_GE(cached, 150) << model;
    if (model != kKindsOfModel[0]) continue;

    Engine plain = shared_engine(model, {folder});
    sample(plain, edited, 1, &cached);
    EXPECT_EQ(cached, 0);
    Engine scarce = shared_engine(model, storing(GetParam(), {{"kvcache.totalPositions", "1024"}}));
    for (uint32_t seed = 2; seed < 8; ++seed) sample(scarce, random_ids(203, seed), 1);
    EXPECT_EQ(sample(scarce, edited, 4, &cached), expected);
    EXPECT_LT(cached, 150);
  }
}

INSTANTIATE_TEST_SUITE_P(Stores, EachStore, testing::Values("q8", "q4", "tiered", "basis"),
                         [](const auto& instance) { return instance.param; });

}  // namespace
}  // namespace isotone
