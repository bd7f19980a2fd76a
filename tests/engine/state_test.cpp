// Window layers, recurrent state and experts in whole models, and the settings that edit a program.
#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <numeric>
#include <thread>

#include "engine/replies.h"
#include "isotone/tools.h"

namespace isotone {
namespace {

using Floats = std::vector<float>;

// Runs a step that holds token 7, so that state changes, and then fails.
class FailsOnSeven : public Executor {
 public:
  explicit FailsOnSeven(std::unique_ptr<Executor> inner) : inner_(std::move(inner)) {}

  void run(const Step& step, std::span<float> result, std::vector<KernelTiming>* timings) override {
    inner_->run(step, result, timings);
    if (step.sequences.back().first_position == 0 && step.tokens.back() == 7) fail_cache_overflow(0);
  }
  void copy_block(int32_t from, int32_t to) override { inner_->copy_block(from, to); }
  void copy_window_block(int32_t from, int32_t to) override { inner_->copy_window_block(from, to); }
  void copy_state(int32_t from, int32_t to) override { inner_->copy_state(from, to); }
  std::string kernel_set() const override { return inner_->kernel_set(); }
  std::vector<KernelInfo> kernels() const override { return inner_->kernels(); }

 private:
  std::unique_ptr<Executor> inner_;
};

class StatefulModel : public testing::TestWithParam<std::tuple<const char*, const char*>> {
 protected:
  void SetUp() override {
    if (device() == "cuda" && !why_no_gpu().empty()) GTEST_SKIP() << why_no_gpu();
  }

  static std::string device() { return std::get<1>(GetParam()); }
  static std::string path() { return std::string("fixtures/") + std::get<0>(GetParam()); }

  Runtime runtime(const Settings& settings, int context = 512) const {
    return make_runtime(model_, {.context = context}, settings, [](std::string_view) {});
  }

  // With every position of every layer kept, and nothing cached.
  Engine plain() const {
    LoadedModel model = model_;
    for (CacheLayer& layer : model.program.cache_layers) layer.window = 0;
    return Engine(
        make_runtime(model, {.context = 512}, {.device = device(), .threads = 1}, [](std::string_view) {}));
  }

 private:
  LoadedModel model_ = load_model(*open_model(path()), {});
};

TEST_P(StatefulModel, GivesTheSameLogitsInAnyChunksOrSlices) {
  const Ids ids = random_ids(140, 1);
  const Floats expected = plain().logits(ids, 0);
  const size_t width = expected.size() / ids.size();
  Engine engine(runtime({.device = device(), .threads = 2, .chunk = 13}));
  for (const auto& [first, end] : {std::pair(0, 70), {70, 128}, {128, 140}, {130, 135}, {20, 22}}) {
    EXPECT_TRUE(same_bits(engine.logits(std::span(ids).first(end), first),
                          std::span(expected).subspan(first * width, (end - first) * width)))
        << first;
  }
}

TEST_P(StatefulModel, TheNextTurnReusesTheLastEvenIfItsReplyIsRewritten) {
  const Ids prompt = random_ids(110, 2);
  Engine fresh = plain();
  const Text reply = sample(fresh, prompt, 45);
  Ids continued = prompt;
  for (const auto& token : reply) continued.push_back(token.first);
  const Ids rewritten = joined({prompt.begin(), prompt.end() - 3}, {1, 2, 3, 4, 5, 6});
  for (const auto& [next, least] : {std::pair(continued, 154), std::pair(rewritten, 102)}) {
    Engine engine(runtime(
        {.device = device(), .threads = 1, .chunk = 50, .kv_layout = least == 102 ? "contiguous" : "paged"}));
    EXPECT_EQ(sample(engine, prompt, 45), reply);
    int cached = 0;
    Engine alone = plain();
    EXPECT_EQ(sample(engine, next, 3, &cached), sample(alone, next, 3));
    EXPECT_GE(cached, least);
  }
}

TEST_P(StatefulModel, CallersThatCompeteForPagesAndSlotsGetTheirOwnText) {
  Runtime scarce = runtime({.device = device(), .threads = 1, .chunk = 16}, 4 * kBlockPositions);
  scarce.schedule.state.slots = std::min(scarce.schedule.state.slots, 3);
  Engine shared(std::move(scarce));
  const auto prompt_of = [](int caller) { return random_ids(55 + caller, caller / 2); };
  std::vector<Text> texts(4);
  std::vector<std::thread> callers;
  callers.reserve(texts.size());
  for (int caller = 0; caller < 4; ++caller) {
    callers.emplace_back([&, caller] { texts[caller] = sample(shared, prompt_of(caller), 12); });
  }
  for (std::thread& caller : callers) caller.join();
  for (int caller = 0; caller < 4; ++caller) {
    Engine alone = plain();
    EXPECT_EQ(texts[caller], sample(alone, prompt_of(caller), 12));
  }
}

TEST_P(StatefulModel, ANeighboursFailedStepChangesNothing) {
  Runtime fragile = runtime({.device = device(), .threads = 1});
  fragile.executor = std::make_unique<FailsOnSeven>(std::move(fragile.executor));
  fragile.routed.clear();
  Engine engine(std::move(fragile));
  const Ids prompt = random_ids(20, 3);
  Text text;
  engine.generate(prompt, {.max_tokens = 6, .rule = {.temperature = 3, .seed = 5}, .logprobs = true},
                  [&](std::span<NewToken> fresh) {
                    for (const NewToken& token : fresh) text.emplace_back(token.id, token.logprob);
                    if (text.size() == 2 && !fresh.empty()) {
                      EXPECT_THROW(engine.logits(Ids{3, 7}, 0), Error);
                    }
                    return true;
                  });
  Engine alone = plain();
  EXPECT_EQ(text, sample(alone, prompt, 6));
}

TEST_P(StatefulModel, EveryRunOfABenchmarkStartsAtItsDepth) {
  const Benchmark result = bench(
      path(),
      {.settings = {{"engine.threads", "1"}, {"engine.device", device()}, {"generation.profile", "true"}}},
      {.prompt_tokens = 0, .new_tokens = 2, .depth = 70, .sequences = 2, .repeats = 1});
  // Catching up with the depth would take further steps.
  EXPECT_EQ(std::count_if(result.profile.runs.begin(), result.profile.runs.end(),
                          [](const Profile::Run& run) { return run.kernel == 0; }),
            2);
}

INSTANTIATE_TEST_SUITE_P(Fixtures, StatefulModel,
                         testing::Combine(testing::Values("mistral", "gemma4", "gpt-oss", "qwen35-moe",
                                                          "lfm2"),
                                          testing::Values("cpu", "cuda")),
                         [](const auto& instance) {
                           return std::to_string(instance.index / 2) + "_" + std::get<1>(instance.param);
                         });

Model load_stateful(const char* path, std::vector<Setting> settings = {}) {
  settings.insert(settings.begin(), {{"engine.threads", "1"}, {"engine.device", "cpu"}});
  return Model(path, {.settings = settings});
}

TEST(Experts, StatisticsCountEachRequestsOwnChoices) {
  const Program program = load_model(*open_model("fixtures/mixtral"), {}).program;
  const auto first = std::find_if(
      program.operations.begin(), program.operations.end(),
      [](const Operation& operation) { return std::holds_alternative<Experts>(operation.action); });
  const auto& experts = std::get<Experts>(first->action);
  const Model model("fixtures/mixtral", {.settings = {{"engine.threads", "1"}}});
  for (const int length : {9, 5}) {
    const Stats stats =
        model.complete(random_ids(length, length), {.max_tokens = 3, .seed = 1, .ignore_eos = true}).stats;
    const ExpertLoad& counted = stats.experts.at(0);
    EXPECT_EQ(counted.operation, first->id);
    EXPECT_EQ(counted.tokens.size(), experts.experts.size());
    EXPECT_EQ(std::accumulate(counted.tokens.begin(), counted.tokens.end(), int64_t{0}),
              (length - stats.cached_tokens + 2) * experts.routing.active);
  }
}

TEST(Experts, NormalisingTheirWeightsIsASetting) {
  const Ids ids = random_ids(5, 4);
  const auto with = [&](const char* value) {
    return load_stateful("fixtures/mixtral", {{"moe.routing.normalizeWeights", value}}).logits(ids);
  };
  EXPECT_TRUE(same_bits(with("true"), with("null")));
  EXPECT_FALSE(same_bits(with("false"), with("null")));
}

TEST(ExecutionPatch, ChangesTheLogitsAndTheListedProgram) {
  const Ids ids = random_ids(5, 4);
  Floats doubled = load_stateful("fixtures/llama").logits(ids);
  for (float& logit : doubled) logit *= 2;
  const Setting twice{"executionPatch.add",
                      R"({"step": {"id": "twice", "op": "scale", "factor": 2}, "insertAfter": "head"})"};
  EXPECT_TRUE(same_bits(load_stateful("fixtures/llama", {twice}).logits(ids), doubled));
  EXPECT_EQ(inspect("fixtures/llama", {.settings = {twice}}).kernels.back().operation, "twice");
}

TEST(ExecutionPatch, SettingEveryProductEqualsTheGlobalSettings) {
  std::string entries;
  for (const Operation& operation : load_model(*open_model("fixtures/llama"), {}).program.operations) {
    if (!std::holds_alternative<Matmul>(operation.action)) continue;
    entries += (entries.empty() ? "" : ",") + (R"({"precision": "f32", "id": ")" + operation.id) + "\"}";
  }
  const Ids ids = random_ids(5, 4);
  const Setting quantize{"engine.quantize", "q8_0"};
  const Floats patched =
      load_stateful("fixtures/llama", {quantize, {"executionPatch.set", "[" + entries + "]"}}).logits(ids);
  EXPECT_TRUE(same_bits(
      patched, load_stateful("fixtures/llama", {quantize, {"compute.activationDtype", "f32"}}).logits(ids)));
  EXPECT_FALSE(same_bits(patched, load_stateful("fixtures/llama", {quantize}).logits(ids)));
}

TEST(ExecutionPatch, AKernelSetMustExist) {
  const auto with_kernel = [](const std::string& name) {
    return LoadOptions{.settings = {{"executionPatch.set", R"({"id": "head", "kernel": ")" + name + "\"}"}}};
  };
  EXPECT_TRUE(
      inspect("fixtures/llama", with_kernel("portable")).kernels.back().name.ends_with("on portable"));
  EXPECT_THROW(inspect("fixtures/llama", with_kernel("fastest")), Error);
}

}  // namespace
}  // namespace isotone
