// Many callers at once: what they share, how they wait, and that each gets the bits it gets alone.
#include <gtest/gtest.h>

#include <algorithm>
#include <future>
#include <thread>

#include "engine/replies.h"
#include "program/stoppable.h"

namespace isotone {
namespace {

class Serving : public testing::TestWithParam<std::string> {
 protected:
  static Text cold(const Ids& prompt, int tokens) {
    Engine engine = shared_engine(GetParam());
    return sample(engine, prompt, tokens);
  }
};

struct Request {
  Ids prompt;
  std::vector<int> message_ends;
  int tokens = 0;
  int arrival = 0;   // the step that it waits for, while anything runs
  int patience = 0;  // callbacks before it is cancelled
};

std::vector<Request> mixed_requests(uint32_t seed) {
  std::mt19937 random(seed);
  const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
  std::vector<Request> requests;
  for (int index = 0; index < 32; ++index) {
    Request request{
        .tokens = 1 + below(24), .arrival = below(60), .patience = below(4) == 0 ? below(8) : 1 << 30};
    // A repeat, an edit or a continuation of an earlier prompt, or one of two system prompts.
    const int kind = index == 0 ? 3 : below(4);
    request.prompt = kind < 3 ? requests[below(index)].prompt : random_ids(45, below(2));
    if (kind == 1 || request.prompt.size() > 120)
      request.prompt.resize(1 + below(static_cast<int>(request.prompt.size()) / 2 + 1));
    request.message_ends.push_back(static_cast<int>(request.prompt.size()));
    if (kind != 0) request.prompt = joined(request.prompt, random_ids(1 + below(30), random()));
    requests.push_back(std::move(request));
  }
  return requests;
}

TEST_P(Serving, MixedRequestsUnderATightPoolGetTheBitsTheyGetAlone) {
  const std::vector<Request> requests = mixed_requests(7);
  Engine shared = shared_engine(
      GetParam(),
      {{"kvcache.totalPositions", "256"}, {"engine.maxSequences", "6"}, {"engine.mixedChunk", "24"}});
  std::vector<Text> texts(requests.size());
  std::vector<std::jthread> callers;
  for (size_t index = 0; index < requests.size(); ++index) {
    callers.emplace_back([&, index] {
      const Request& request = requests[index];
      for (ModelStatus now = shared.status(); now.running > 0 && now.steps < request.arrival;
           now = shared.status())
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
      int calls = 0;
      const auto collect = [&](std::span<NewToken> fresh) {
        append(texts[index], fresh);
        return calls++ < request.patience;
      };
      shared.generate(request.prompt, seeded_request(request.tokens), collect, request.message_ends);
    });
  }
  callers.clear();
  for (size_t index = 0; index < requests.size(); ++index) {
    Text alone = cold(requests[index].prompt, requests[index].tokens);
    if (requests[index].patience < 8) alone.resize(std::min(alone.size(), texts[index].size()));
    EXPECT_EQ(texts[index], alone) << index;
  }
  // A step that held a cancelled request may still be running, and this waits for it.
  sample(shared, {1}, 1);
  const ModelStatus after = shared.status();
  EXPECT_EQ(after.running + after.waiting + after.used_positions, 0);
  EXPECT_EQ(after.cache_positions, 256);
  EXPECT_GT(after.kept_positions, 0);
}

TEST_P(Serving, ConversationsResumeAtTheirMessages) {
  Engine engine = shared_engine(GetParam());
  const Ids system = random_ids(75, 1);
  const Ids history = joined(system, random_ids(70, 2));
  const Ids asked = joined(history, random_ids(70, 3));
  sample(engine, joined(asked, {1, 2, 3}), 9, nullptr, {75, 145, 215});
  // The next turn with the reply rewritten, an edited last turn, and another conversation.
  for (const Ids& start : {asked, history, system}) {
    const Ids prompt = joined(start, {4, 5, 6, 7});
    int cached = 0;
    EXPECT_EQ(sample(engine, prompt, 3, &cached), cold(prompt, 3));
    EXPECT_EQ(cached, start.size());
  }
}

TEST_P(Serving, ClientsWithOneSystemPromptComputeItAboutOnce) {
  Engine engine = shared_engine(GetParam(), {{"engine.chunk", "16"}});
  // Whole chunks, because nobody waits for fewer than 16 tokens, and a caller may arrive after any step.
  const Ids system = random_ids(96, 1);
  std::vector<int> cached(6);
  std::vector<std::jthread> callers;
  for (int caller = 0; caller < 6; ++caller)
    callers.emplace_back([&, caller] {
      sample(engine, joined(system, {caller, 1, 2}), 2, &cached[caller], {96});
    });
  callers.clear();
  std::sort(cached.begin(), cached.end());
  EXPECT_EQ(cached, (std::vector{0, 96, 96, 96, 96, 96}));
}

TEST_P(Serving, APromptThatWasStoppedHalfwayLeavesNothingWrong) {
  Engine engine = shared_engine(GetParam(), {{"engine.chunk", "48"}, {"engine.mixedChunk", "4"}});
  const Ids prompt = random_ids(200, 1);
  for (int retry = 0; retry < 3; ++retry)
    engine.generate(prompt, seeded_request(3), [](std::span<NewToken>) { return false; });
  EXPECT_EQ(sample(engine, prompt, 3), cold(prompt, 3));
}

INSTANTIATE_TEST_SUITE_P(Fixtures, Serving, testing::ValuesIn(kKindsOfModel));

TEST(Prefixes, AreReusedToTheTokenAcrossBlocksAndSegmentsForAnyPages) {
  const auto engine_with = [](std::vector<Setting> settings) {
    settings.insert(settings.end(), {{"engine.quantize", "q8_0"}, {"kvcache.maxSeqLen", "1024"}});
    return shared_engine("fixtures/llama", settings);
  };
  const Ids prompt = random_ids(kSegmentPositions - 3, 3);
  Engine plain = engine_with({});
  const Text expected = sample(plain, prompt, 8);
  ASSERT_EQ(expected.size(), 8U);
  for (const std::vector<Setting>& settings : std::vector<std::vector<Setting>>{
           {{"engine.threads", "2"}, {"engine.chunk", "7"}, {"kvcache.pageSize", "192"}},
           {{"engine.chunk", "100"}, {"kvcache.layout", "contiguous"}}}) {
    Engine engine = engine_with(settings);
    sample(engine, joined({prompt.begin(), prompt.begin() + 150}, {200, 201, 202}), 2);
    for (const int wanted : {150, kSegmentPositions - 4}) {
      int cached = 0;
      EXPECT_EQ(sample(engine, prompt, 8, &cached), expected);
      EXPECT_EQ(cached, wanted);
    }
  }
}

// Its next token is always 1, and it cannot run token 7.
class FragileExecutor : public Executor {
 public:
  void run(const Step& step, std::span<float> result, std::vector<KernelTiming>* /*timings*/) override {
    for (const int32_t token : step.tokens) {
      if (token == 7) fail_cache_overflow(0);
    }
    for (size_t i = 0; i < result.size(); ++i) result[i] = i % 8 == 1 ? 1 : 0;
  }
  void copy_block(int32_t /*from*/, int32_t /*to*/) override {}
  std::string kernel_set() const override { return "fragile"; }
  std::vector<KernelInfo> kernels() const override { return {}; }
};

TEST(Engine, OneSequencesFaultSparesItsNeighbours) {
  Engine engine({.executor = std::make_unique<FragileExecutor>(),
                 .schedule = {.pages = 4},
                 .token_limit = 8,
                 .info = {.context = 64, .vocabulary = 8}});
  Ids ids;
  engine.generate(Ids{2}, {.max_tokens = 4, .rule = {.greedy = true}}, [&](std::span<NewToken> tokens) {
    if (ids.empty()) {
      EXPECT_THROW(engine.logits(Ids{3, 7}, 0), Error);
    }
    for (const NewToken& token : tokens) ids.push_back(token.id);
    return true;
  });
  EXPECT_EQ(ids, (Ids{1, 1, 1, 1}));
}

// Its steps end only when the test says so.
class HeldExecutor : public Executor {
 public:
  explicit HeldExecutor(std::shared_future<void> release) : release_(std::move(release)) {}

  void run(const Step& /*step*/, std::span<float> result, std::vector<KernelTiming>* /*timings*/) override {
    release_.wait();
    std::fill(result.begin(), result.end(), 0.0F);
  }
  void copy_block(int32_t /*from*/, int32_t /*to*/) override {}
  std::string kernel_set() const override { return "held"; }
  std::vector<KernelInfo> kernels() const override { return {}; }

 private:
  std::shared_future<void> release_;
};

TEST(Callers, OneThatWaitsCanLeaveInTheMiddleOfAnothersStep) {
  std::promise<void> release;
  Engine engine({.executor = std::make_unique<HeldExecutor>(release.get_future()),
                 .schedule = {.pages = 1},
                 .token_limit = 8,
                 .info = {.context = 64, .vocabulary = 8}});
  std::jthread first([&] { EXPECT_EQ(sample(engine, {1}, 3).size(), 3U); });
  while (engine.status().running == 0) std::this_thread::yield();
  engine.generate(Ids{2}, seeded_request(50), [&](std::span<NewToken> fresh) {
    EXPECT_TRUE(fresh.empty());
    EXPECT_EQ(engine.status().waiting, 1);
    return false;
  });
  release.set_value();
  first.join();
  EXPECT_EQ(engine.status().steps, 3);
}

// A step of several rows never ends while it is wanted.
class EndlessExecutor : public StoppableExecutor {
 public:
  bool run_while(const std::function<bool()>& wanted, const Step& step, std::span<float> result,
                 std::vector<KernelTiming>* /*timings*/) override {
    std::fill(result.begin(), result.end(), 0.0F);
    while (step.tokens.size() > 1 && wanted()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    return step.tokens.size() == 1;
  }
  void copy_block(int32_t /*from*/, int32_t /*to*/) override {}
  std::string kernel_set() const override { return "endless"; }
  std::vector<KernelInfo> kernels() const override { return {}; }
};

TEST(Callers, ALoneOneStopsItsLongPromptInTheMiddleOfAStep) {
  Engine engine({.executor = std::make_unique<EndlessExecutor>(),
                 .schedule = {.mixed_chunk = 4, .pages = 1},
                 .token_limit = 64,
                 .info = {.context = 64, .vocabulary = 64}});
  engine.generate(random_ids(40, 1), seeded_request(5),
                  [&](std::span<NewToken>) { return engine.status().running == 0; });
  EXPECT_EQ(sample(engine, {1}, 3).size(), 3U);
  EXPECT_EQ(engine.status().steps, 4);
}

TEST(Callers, OneThatIsStuckInItsCallbackHoldsUpNobodyEvenForItsPages) {
  Engine engine = shared_engine("fixtures/llama", {{"kvcache.totalPositions", "64"}});
  std::promise<void> stuck;
  std::promise<void> others_done;
  Text text;
  std::jthread slow([&] {
    engine.generate(Ids{1, 2}, seeded_request(20), [&](std::span<NewToken> fresh) {
      if (text.empty()) {
        stuck.set_value();
        others_done.get_future().wait();
      }
      append(text, fresh);
      return true;
    });
  });
  stuck.get_future().wait();
  EXPECT_EQ(sample(engine, {3, 4}, 5).size(), 5U);
  others_done.set_value();
  slow.join();
  EXPECT_EQ(text, sample(engine, {1, 2}, 20));
}

TEST(CacheSize, LimitsTheContextAndMustHoldOneThatIsAskedFor) {
  Engine engine = shared_engine("fixtures/llama", {{"kvcache.totalPositions", "128"}});
  try {
    sample(engine, random_ids(130, 1), 1);
    FAIL();
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), Error::Kind::too_long);
    EXPECT_STREQ(error.what(),
                 "the prompt has 130 tokens but the context holds 128, the reply included; shorten it to fit "
                 "kvcache.totalPositions");
  }
  EXPECT_THROW(
      shared_engine("fixtures/llama", {{"kvcache.totalPositions", "128"}, {"kvcache.maxSeqLen", "129"}}),
      Error);
}

}  // namespace
}  // namespace isotone
