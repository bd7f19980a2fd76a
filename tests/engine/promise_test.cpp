// The promise as one table. A trial draws what may change a result, and then everything that may not, and
// holds each reply to that of the plain run. ISOTONE_TRIALS sets how many there are.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <future>

#include "engine/random_adapter.h"
#include "engine/replies.h"
#include "engine/scratch_folder.h"
#include "fixtures/dense_fixtures.h"
#include "fixtures/mixer_fixtures.h"

namespace isotone {
namespace {

struct Axis {
  const char* key;
  std::vector<const char*> values;  // "" leaves it unset
};

const std::vector<Axis> kPrecision{
    {"engine.quantize", {"", "", "f32", "f16", "bf16", "q8_0", "q4_0", "q5_1", "q4_k_m", "iq4_nl"}},
    {"kvcache.kvDtype", {"f16", "f16", "f32", "q8", "q4", "tiered", "tiered", "basis"}},
    {"kvcache.tiering.hotWindow", {"1", "64"}}};

const std::vector<Axis> kCircumstances{{"engine.threads", {"1", "2", "3"}},
                                       {"engine.chunk", {"", "3", "16", "61", "128"}},
                                       {"engine.mixedChunk", {"", "5", "64"}},
                                       {"engine.maxSequences", {"", "1", "2"}},
                                       {"kvcache.pageSize", {"", "128"}},
                                       {"speculative.adaptive", {"true", "false", "false"}},
                                       {"speculative.numDraftTokens", {"", "1", "5"}},
                                       {"largeWeights.safetyRatio", {"", "0"}},
                                       {"largeWeights.lmHeadChunkRows", {"32"}},
                                       {"moe.cache.maxBytes", {"", "100K"}},
                                       {"moe.cache.policy", {"frequency", "lru"}},
                                       {"batching.batchSize", {"", "1", "7"}},
                                       {"generation.disableCommandBatching", {"false", "true"}}};

class Trial {
 public:
  Trial(uint32_t seed, const std::string& device) : random_(seed) {
    std::vector<std::string> names = mixer_fixtures();
    names.insert(names.end(), kFixtures.begin(), kFixtures.end());
    names.insert(names.end(), kDenseFixtures.begin(), kDenseFixtures.end());
    const std::string name = pick(names);
    path_ = fixture_path(name);
    // The long context passes a segment of attention, and makes a tiered store worth having.
    const int context = name.starts_with("gpt2") ? 128 : pick<int>({256, 1024});
    longest_prompt_ = std::min(context - 48, 560);
    plain_ = {{"engine.device", device}, {"kvcache.maxSeqLen", std::to_string(context)}};
    draw(kPrecision, plain_);
    varied_ = plain_;
    plain_.insert(plain_.end(), {{"engine.threads", "1"}, {"speculative.draft", "none"}});
    draw(kCircumstances, varied_);
    std::vector<std::string> drafts{"none", "lookup", "lookup", path_};
    if (name.starts_with("qwen35")) drafts.insert(drafts.end(), 2, "mtp");
    varied_.push_back({"speculative.draft", pick(drafts)});
    if (flip()) varied_.push_back({"kvcache.totalPositions", std::to_string(context)});
    restarts_ = flip();
    if (restarts_) varied_.push_back({"kvcache.directory", disk_.path()});
  }

  std::string description() const {
    std::string text = path_;
    for (const Setting& setting : varied_) text += fmt::format(" --set {}={}", setting.key, setting.value);
    return text;
  }

  // Adds what was reused and accepted to `seen`.
  void run(Stats& seen) {
    draw_requests();
    std::optional<Model> model(std::in_place, path_, LoadOptions{.settings = varied_});
    for (const bool again : {false, true}) {
      if (again && restarts_) model.emplace(path_, LoadOptions{.settings = varied_});
      const std::launch manner = flip() ? std::launch::async : std::launch::deferred;
      std::vector<std::future<Reply>> replies;
      replies.reserve(requests_.size());
      for (const Request& request : requests_)
        replies.push_back(
            std::async(manner, [&] { return model->complete(request.prompt, request.options); }));
      for (size_t i = 0; i < replies.size(); ++i) {
        const Reply reply = replies[i].get();
        EXPECT_EQ(reply.ids, requests_[i].expected.ids) << "request " << i << ", again " << again;
        EXPECT_TRUE(same_bits(reply.logprobs, requests_[i].expected.logprobs))
            << "request " << i << ", again " << again;
        seen.cached_tokens += reply.stats.cached_tokens;
        seen.accepted_tokens += reply.stats.accepted_tokens;
      }
    }
  }

 private:
  struct Request {
    Ids prompt;
    GenerateOptions options;
    Reply expected;
  };

  int below(size_t limit) { return static_cast<int>(random_() % limit); }
  bool flip() { return below(2) == 0; }
  template <class T>
  T pick(const std::vector<T>& choices) {
    return choices[below(choices.size())];
  }

  void draw(const std::vector<Axis>& axes, std::vector<Setting>& settings) {
    for (const Axis& axis : axes) {
      if (const std::string value = pick(axis.values); !value.empty()) settings.push_back({axis.key, value});
    }
  }

  // The prompts share beginnings of any length. Each plain reply comes from a model that has seen nothing.
  void draw_requests() {
    const Ids common = random_ids(longest_prompt_, random_());
    std::optional<Adapter> adapter;
    for (int count = 1 + below(3); count > 0; --count) {
      const Model plain(path_, {.settings = plain_});
      if (!adapter) adapter.emplace(kConfig, random_tensors(plain, random_()));
      Request request{joined({common.begin(), common.begin() + below(common.size())},
                             random_ids(1 + below(16), random_())),
                      {.max_tokens = 1 + below(24),
                       .temperature = pick<double>({0, 0.8, 3}),
                       .repetition_penalty = pick<double>({1, 1.3}),
                       .seed = static_cast<uint32_t>(random_()),
                       .ignore_eos = true,
                       .logprobs = true}};
      if (flip()) request.options.adapters = {{{*adapter, pick<float>({0.25F, 1})}}};
      request.expected = plain.complete(request.prompt, request.options);
      requests_.push_back(std::move(request));
    }
  }

  std::mt19937 random_;
  ScratchFolder disk_;
  std::string path_;
  int longest_prompt_ = 0;
  bool restarts_ = false;
  std::vector<Setting> plain_;
  std::vector<Setting> varied_;
  std::vector<Request> requests_;
};

class Promise : public testing::TestWithParam<std::string> {};

TEST_P(Promise, NoCircumstanceChangesAReply) {
  if (GetParam() == "cuda" && !why_no_gpu().empty()) GTEST_SKIP() << why_no_gpu();
  const char* asked = std::getenv("ISOTONE_TRIALS");
  const int trials = asked == nullptr ? 40 : std::stoi(asked);
  Stats seen;
  for (int seed = 0; seed < trials; ++seed) {
    Trial trial(seed, GetParam());
    SCOPED_TRACE(fmt::format("trial {}: {}", seed, trial.description()));
    EXPECT_NO_THROW(trial.run(seen));
  }
  EXPECT_GT(seen.cached_tokens, 20 * trials);
  EXPECT_GT(seen.accepted_tokens, trials);
}

INSTANTIATE_TEST_SUITE_P(Devices, Promise, testing::Values("cpu", "cuda"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace isotone
