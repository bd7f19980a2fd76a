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

// As a share of the largest logit.
float distance_between(const std::vector<float>& found, const std::vector<float>& expected) {
  return largest_difference(found, expected) /
         largest_difference(expected, std::vector<float>(expected.size()));
}

void check_in_f32(const std::string& fixture, const std::string& kernel_set) {
  const Model exact = load(fixture, kernel_set, {{"engine.quantize", "f32"}, {"kvcache.kvDtype", "f32"}});
  EXPECT_EQ(exact.info().device, "cuda");
  EXPECT_LT(largest_difference(exact.logits(fixture_prompt()), expected_logits(fixture)), 1e-3) << fixture;
}

TEST_P(GpuTest, IsChosenAndMatchesTransformersForEveryFamily) {
  std::vector<std::string> fixtures = mixer_fixtures();
  fixtures.insert(fixtures.end(), kDenseFixtures.begin(), kDenseFixtures.end());
  for (const std::string& fixture : fixtures) check_in_f32(fixture, GetParam());
  for (const char* fixture : kFixtures) {
    check_in_f32(fixture, GetParam());
    EXPECT_LT(distance_between(load(fixture, GetParam()).logits(fixture_prompt()), expected_logits(fixture)),
              0.01)
        << fixture;
  }
}

// Rounding to f16 can tip a router's near tie, which changes all that follows, so every expert is made
// active.
float error_in_f16(const std::string& fixture, const std::string& kernel_set) {
  LoadedModel model = load_fixture(fixture, "");
  for (Operation& operation : model.program.operations) {
    if (auto* op = std::get_if<Experts>(&operation.action))
      op->routing.active = static_cast<int>(op->experts.size());
  }
  const auto executor = make_cuda_executor(model.program, {.kernel_set = kernel_set});
  return distance_between(run_fixture_prompt(*executor, model.vocabulary), reference_logits(model));
}

TEST_P(GpuTest, MixedFamiliesAreCloseToTheReferenceInF16) {
  for (const std::string& fixture : mixer_fixtures())
    EXPECT_LT(error_in_f16(fixture, GetParam()), 0.01) << fixture;
}

TEST_P(GpuTest, DenseFamiliesAreCloseToTheReferenceInF16) {
  for (const std::string fixture : kDenseFixtures) {
    // This one magnifies rounding: an f16 cache alone moves the reference's logits by 0.008.
    const bool sensitive = fixture == "gemma4" || fixture == "gemma4-gguf";
    EXPECT_LT(error_in_f16(fixture, GetParam()), sensitive ? 0.04 : 0.01) << fixture;
  }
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
    // A step with a draft is not run ahead, so the counts below need none.
    const Reply reply =
        load("llama", GetParam(), {setting, {"speculative.draft", "none"}}).complete(kPrompt, seeded(1));
    EXPECT_EQ(reply.ids, expected.ids) << setting.key;
    EXPECT_EQ(reply.logprobs, expected.logprobs) << setting.key;
    const GpuStats stats = reply.stats.gpu.value_or(GpuStats());
    const bool ahead =
        setting.key != "batching.ringTokens" && setting.key != "generation.disableMultiTokenDecode";
    EXPECT_GE(ahead ? stats.batched_steps : stats.single_steps, 69) << setting.key;
    EXPECT_EQ(stats.submissions > 500, setting.key == "generation.disableCommandBatching") << setting.key;
  }
}

TEST_P(GpuTest, EveryStoreIsCloseToTheReferenceAndRunsAheadWithTheSameText) {
  for (const std::string store : {"q8", "q4", "tiered", "basis"}) {
    for (const char* fixture : {"llama", "qwen3"}) {
      SCOPED_TRACE(store + ", " + fixture);
      const Setting kv{"kvcache.kvDtype", store};
      const Setting hot{"kvcache.tiering.hotWindow", store == "tiered" ? "1" : "1024"};
      const Model model = load(fixture, GetParam(), {kv, hot, {"batching.stopCheckMode", "per-token"}});
      // Rounding tips some codes the other way, which shows in 4 bits.
      EXPECT_LT(
          distance_between(
              model.logits(fixture_prompt()),
              load(fixture, "reference", {kv, hot, {"engine.device", "reference"}}).logits(fixture_prompt())),
          store == "q8" || store == "tiered" ? 0.02 : 0.2);
      GenerateOptions on_host = seeded(1);
      on_host.top = 1;
      const Reply expected =
          load(fixture, GetParam(), {kv, hot, {"engine.chunk", "3"}}).complete(kPrompt, on_host);
      GenerateOptions stopping = seeded(1);
      stopping.stop_ids = std::vector{expected.ids[5]};
      EXPECT_EQ(model.complete(kPrompt, stopping).finish_reason, FinishReason::stop);
      EXPECT_EQ(model.complete(kPrompt, seeded(1)).logprobs, expected.logprobs);
    }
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
