// Whole models on the GPU, through the public API.
#include "isotone/model.h"

#include <thread>

#include "cuda/gpu_test.h"
#include "fixtures/dense_fixtures.h"
#include "fixtures/mixer_fixtures.h"

namespace isotone::testing {
namespace {

Model load(const std::string& fixture, const std::string& kernel_set, std::vector<Setting> settings = {}) {
  settings.push_back({"kernelPath", kernel_set});
  return Model(fixture_path(fixture), {.settings = settings});
}

GenerateOptions seeded(uint32_t seed) {
  return {.max_tokens = 70,
          .temperature = 1.5,
          .repetition_penalty = 1.3,
          .seed = seed,
          .ignore_eos = true,
          .logprobs = true};
}

const std::vector<int32_t> kPrompt{5, 9, 14, 3};

// Checks the logits in f32. Returns the error of each position with the default precision, as a share of the
// largest logit, in ascending order.
std::vector<float> check_family(const std::string& fixture, const std::string& kernel_set) {
  const std::vector<float> expected = expected_logits(fixture);
  const Model exact = load(fixture, kernel_set, {{"engine.quantize", "f32"}, {"kvcache.kvDtype", "f32"}});
  EXPECT_EQ(exact.info().device, "cuda");
  EXPECT_LT(largest_difference(exact.logits(fixture_prompt()), expected), 1e-3) << fixture;
  const float largest = largest_difference(expected, std::vector<float>(expected.size()));
  const std::vector<float> found = load(fixture, kernel_set).logits(fixture_prompt());
  const int width = exact.info().vocabulary;
  std::vector<float> errors;
  for (int first = 0; first < std::ssize(found); first += width) {
    errors.push_back(largest_difference({&found[first], &found[first] + width},
                                        {&expected[first], &expected[first] + width}) /
                     largest);
  }
  std::sort(errors.begin(), errors.end());
  return errors;
}

TEST_P(GpuTest, IsChosenAndMatchesTransformersForEveryFamily) {
  for (const char* fixture : kFixtures) EXPECT_LT(check_family(fixture, GetParam()).back(), 0.01) << fixture;
}

// Rounding to f16 can tip a router's near tie, and Gemma 4's unscaled scores magnify it, so a few positions
// stand out.
void check_most_positions(const std::string& fixture, const std::string& kernel_set) {
  const std::vector<float> errors = check_family(fixture, kernel_set);
  EXPECT_LT(errors[errors.size() * 3 / 4], 0.01) << fixture;
  EXPECT_TRUE(std::isfinite(errors.back())) << fixture;
}

TEST_P(GpuTest, MatchesTransformersForTheOtherDenseFamilies) {
  for (const char* fixture : kDenseFixtures) check_most_positions(fixture, GetParam());
}

TEST_P(GpuTest, MatchesTransformersWithExpertsAndRecurrentLayers) {
  for (const std::string& fixture : mixer_fixtures()) check_most_positions(fixture, GetParam());
}

TEST_P(GpuTest, SeededTextIsTheSameWithAndWithoutGraphsAndRunAhead) {
  // Diagnostics bring the logits to the host, so this reply is the host's sampler's.
  GenerateOptions on_host = seeded(1);
  on_host.top = 1;
  const Reply expected = load("llama", GetParam()).complete(kPrompt, on_host);
  ASSERT_EQ(expected.ids.size(), 70U);
  for (const Setting& setting : std::vector<Setting>{{"batching.batchSize", "4"},
                                                     {"batching.batchSize", "7"},
                                                     {"batching.readbackInterval", "5"},
                                                     {"batching.stopCheckMode", "per-token"},
                                                     {"batching.ringTokens", "null"},
                                                     {"generation.disableCommandBatching", "true"},
                                                     {"generation.disableMultiTokenDecode", "true"},
                                                     {"engine.chunk", "3"}}) {
    const Reply reply = load("llama", GetParam(), {setting}).complete(kPrompt, seeded(1));
    EXPECT_EQ(reply.ids, expected.ids) << setting.key;
    EXPECT_EQ(reply.logprobs, expected.logprobs) << setting.key;
    const GpuStats stats = reply.stats.gpu.value_or(GpuStats());
    const bool ahead =
        setting.key != "batching.ringTokens" && setting.key != "generation.disableMultiTokenDecode";
    EXPECT_GE(ahead ? stats.batched_steps : stats.single_steps, 69) << setting.key;
    EXPECT_EQ(stats.submissions > 500, setting.key == "generation.disableCommandBatching") << setting.key;
  }
}

TEST_P(GpuTest, AStopInAnySlotOfTheRingEndsTheReplyAndLeavesTheCacheSound) {
  for (const auto& [fixture, mode] :
       {std::pair("llama", "batch"), {"llama", "per-token"}, {"gpt-oss", "batch"}, {"qwen35-moe", "batch"}}) {
    const Model model = load(fixture, GetParam(), {{"batching.stopCheckMode", mode}});
    const std::vector<int32_t> whole = model.complete(kPrompt, seeded(2)).ids;
    for (int place = 0; place < 9; ++place) {
      GenerateOptions options = seeded(2);
      options.stop_ids = std::vector{whole[place]};
      const Reply reply = model.complete(kPrompt, options);
      EXPECT_EQ(reply.finish_reason, FinishReason::stop);
      EXPECT_EQ(reply.ids,
                std::vector(whole.begin(), std::find(whole.begin(), whole.end(), whole[place]) + 1))
          << fixture << mode << place;
      std::vector<int32_t> longer = kPrompt;
      longer.insert(longer.end(), reply.ids.begin(), reply.ids.end());
      longer.insert(longer.end(), {7, 8});
      EXPECT_EQ(model.logits(longer, longer.size() - 1),
                load(fixture, GetParam()).logits(longer, longer.size() - 1))
          << fixture << mode << place;
    }
  }
}

TEST_P(GpuTest, ConcurrentRequestsGetWhatTheyWouldAlone) {
  constexpr int kRequests = 6;
  const std::vector<int32_t> prompt = fixture_prompt();
  const Model model =
      load("qwen3", GetParam(), {{"batching.stopCheckMode", "per-token"}, {"kvcache.maxSeqLen", "1024"}});
  const auto request = [&](int i) {
    GenerateOptions options = seeded(i);
    options.max_tokens = 30 + 7 * i;
    options.stop_ids = std::vector{11 + i};
    return model.complete(std::span(prompt).first(3 + 5 * i), options).ids;
  };
  std::vector<std::vector<int32_t>> together(kRequests);
  {
    std::vector<std::jthread> threads(kRequests);
    for (int i = 0; i < kRequests; ++i) threads[i] = std::jthread([&, i] { together[i] = request(i); });
  }
  for (int i = 0; i < kRequests; ++i) EXPECT_EQ(together[i], request(i)) << i;
}

TEST(WithoutAGpu, TheCpuIsChosenAndAskingForCudaSaysWhy) {
  if (why_no_gpu().empty()) GTEST_SKIP() << "a GPU is present";
  EXPECT_EQ(Model(fixture_path("llama")).info().device, "cpu");
  try {
    const Model model(fixture_path("llama"), {.settings = {{"engine.device", "cuda"}}});
    ADD_FAILURE() << "it loaded";
  } catch (const Error& error) {
    EXPECT_NE(std::string(error.what()).find(why_no_gpu()), std::string::npos);
  }
}

}  // namespace
}  // namespace isotone::testing
