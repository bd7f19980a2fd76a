// Schemas, penalties, bias and the prompt's scores, through the public API.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <mutex>
#include <set>
#include <thread>

#include "engine/job.h"
#include "fixtures/scratch_model.h"
#include "isotone/error.h"
#include "isotone/model.h"

namespace isotone {
namespace {

using Ids = std::vector<int32_t>;
using testing::HasSubstr;

constexpr char kSchema[] = R"({"type": "array", "minItems": 4, "maxItems": 4,
  "items": {"type": "string", "pattern": "^[ -~]*$", "minLength": 6, "maxLength": 9}})";

Model load_steered(std::vector<Setting> settings = {}, const char* name = "fixtures/llama") {
  settings.push_back({"engine.threads", "1"});
  return Model(name, {.settings = settings});
}

Ids prompt_of(int size, int seed = 0) {
  Ids ids(size);
  for (int index = 0; index < size; ++index) ids[index] = 10 + (index * 37 + seed * 11) % 80;
  return ids;
}

std::string refusal(const Model& model, const GenerateOptions& options) {
  try {
    model.complete("a", options);
  } catch (const Error& error) {
    return error.kind() == Error::Kind::usage ? error.what() : "not a usage error";
  }
  return "no error";
}

TEST(Steering, ASchemaShapesACompletionAndEndsIt) {
  const Model model = load_steered();
  GenerateOptions options{.seed = 1, .schema = R"({"enum": ["yes", "no"]})", .logprobs = true};
  for (const bool ignore_eos : {false, true}) {
    options.ignore_eos = ignore_eos;
    const Reply reply = model.complete(prompt_of(3), options);
    EXPECT_THAT(reply.text, testing::MatchesRegex("[ \t\n]*\"(yes|no)\""));
    EXPECT_EQ(reply.finish_reason, FinishReason::stop);
    // The mask leaves the model's own probabilities as they were.
    Ids ids = prompt_of(3);
    ids.insert(ids.end(), reply.ids.begin(), reply.ids.end());
    const Reply scored = model.complete(ids, {.max_tokens = 0, .score_prompt = true});
    EXPECT_EQ(scored.prompt.back().logprob, reply.logprobs.back());
  }
  options.max_tokens = 2;
  EXPECT_EQ(model.complete(prompt_of(3), options).finish_reason, FinishReason::length);
  EXPECT_THAT(refusal(model, {.schema = R"({"pattern": "("})"}), HasSubstr("at #/pattern"));
}

TEST(Steering, BiasAndPenaltiesComeFromTheRequestOrTheSettings) {
  const Model model = load_steered();
  const Model forced = load_steered({{"sampling.logitBias", R"({"70": 100})"}});
  EXPECT_EQ(forced.complete("a", {.max_tokens = 3}).ids, (Ids{70, 70, 70}));
  EXPECT_EQ(forced.complete("a", {.max_tokens = 2, .logit_bias = {{71, 100}}}).ids, (Ids{71, 71}));

  GenerateOptions options{
      .max_tokens = 12, .temperature = 0, .logit_bias = {{70, 100}, {71, 100}, {72, 100}}};
  options.frequency_penalty = -2;
  const Ids repeated = model.complete("a", options).ids;
  EXPECT_EQ(std::count(repeated.begin() + 6, repeated.end(), repeated.back()), 6);
  options.frequency_penalty = 2;
  const Ids varied = model.complete("a", options).ids;
  EXPECT_EQ(std::set(varied.begin(), varied.end()).size(), 3U);
  options.frequency_penalty.reset();
  EXPECT_EQ(load_steered({{"sampling.frequencyPenalty", "2"}}).complete("a", options).ids, varied);

  EXPECT_THAT(refusal(model, {.presence_penalty = 2.5}), HasSubstr("from -2 to 2"));
  EXPECT_THAT(refusal(model, {.logit_bias = {{288, 1}}}), HasSubstr("288 is outside the model's vocabulary"));
  EXPECT_THAT(refusal(model, {.logit_bias = {{-1, 1}}}), HasSubstr("-1 is outside"));
  EXPECT_THAT(refusal(model, {.logit_bias = {{1, 101}}}), HasSubstr("from -100 to 100"));
  EXPECT_THAT(refusal(model, {.logit_bias = {{1, 1}, {1, 2}}}), HasSubstr("two logit biases"));
  EXPECT_THROW(load_steered({{"sampling.logitBias", R"({"a": 1})"}}), Error);
}

TEST(Steering, ThePromptIsScoredAsItsLogitsSay) {
  for (const char* name : {"fixtures/llama", "fixtures/lfm2"}) {
    const Model model = load_steered({}, name);
    const Ids prompt = prompt_of(70);  // more rows than one step gives
    const std::vector<float> logits = model.logits(prompt, 0);
    const size_t width = logits.size() / prompt.size();
    for (const int tokens : {0, 2}) {
      GenerateOptions options{.max_tokens = tokens, .seed = 1, .ignore_eos = true, .top = 1};
      const Reply plain = model.complete(prompt, options);
      options.score_prompt = true;
      const Reply reply = model.complete(prompt, options);
      EXPECT_EQ(reply.ids, plain.ids);
      ASSERT_EQ(reply.prompt.size(), prompt.size());
      EXPECT_EQ(reply.prompt[0].id, prompt[0]);
      for (size_t index = 1; index < prompt.size(); ++index) {
        const float* row = &logits[(index - 1) * width];
        double total = 0;
        for (size_t id = 0; id < width; ++id) total += std::exp(double{row[id]});
        EXPECT_EQ(reply.prompt[index].id, prompt[index]);
        EXPECT_NEAR(reply.prompt[index].logprob, row[prompt[index]] - std::log(total), 1e-5);
        EXPECT_EQ(reply.prompt[index].diagnostics.top.at(0).id, std::max_element(row, row + width) - row);
      }
    }
  }
  const Model small = load_steered({{"kvcache.maxSeqLen", "8"}});
  for (const int size : {1, 8}) {
    EXPECT_EQ(small.complete(prompt_of(size), {.max_tokens = 0, .score_prompt = true}).prompt.size(), size);
  }
}

TEST(Steering, RepliesAreTheSameAloneOrBatchedAndPreempted) {
  constexpr int kRequests = 4;
  const auto ask = [](const Model& model, int index,
                      const std::function<void(const ScoredToken&)>& on_token) {
    const Reply reply = model.complete(prompt_of(50, index), {.max_tokens = 40,
                                                              .presence_penalty = 0.3 * index,
                                                              .frequency_penalty = 0.2,
                                                              .logit_bias = {{70 + index, 2}},
                                                              .seed = index,
                                                              .ignore_eos = true,
                                                              .schema = index == 0 ? "" : kSchema,
                                                              .logprobs = true,
                                                              .score_prompt = index % 2 == 0,
                                                              .on_token = on_token});
    std::vector<float> scores = reply.logprobs;
    for (const ScoredToken& token : reply.prompt) scores.push_back(token.logprob);
    return std::pair(reply.ids, scores);
  };
  const Model alone = load_steered();
  // Two pages: both of a pair of requests start, and one must give way when they cross into a second.
  const Model crowded = load_steered({{"kvcache.totalPositions", "128"}, {"engine.chunk", "16"}});
  std::vector<decltype(ask(alone, 0, {}))> replies(kRequests);
  std::once_flag once;
  const auto others = [&] {
    std::vector<std::jthread> threads;
    for (int index = 1; index < kRequests; ++index)
      threads.emplace_back([&, index] { replies[index] = ask(crowded, index, {}); });
  };
  replies[0] = ask(crowded, 0, [&](const ScoredToken&) { std::call_once(once, others); });
  EXPECT_GT(crowded.status().preemptions, 0);
  for (int index = 0; index < kRequests; ++index) EXPECT_EQ(replies[index], ask(alone, index, {}));
}

TEST(Steering, OnlyAPlainRequestIsLeftToADevicesSampler) {
  const auto needs_host = [](const TokenRequest& request) { return Job{.request = request}.needs_host(); };
  const grammar::Compiler compiler(Tokenizer::from_byte_merges({}, "bytes"));
  EXPECT_FALSE(needs_host({.max_tokens = 1, .logprobs = true}));
  EXPECT_TRUE(needs_host({.max_tokens = 1, .steering = {.presence_penalty = 1}}));
  EXPECT_TRUE(needs_host({.max_tokens = 1, .steering = {.frequency_penalty = 1}}));
  EXPECT_TRUE(needs_host({.max_tokens = 1, .steering = {.bias = {{1, 1}}}}));
  EXPECT_TRUE(needs_host({.max_tokens = 1, .grammar = compiler.compile(grammar::text())}));
  EXPECT_TRUE(needs_host({.max_tokens = 1, .score_prompt = true}));
}

TEST(Steering, ATokenThatTheModelSuppressesComesOnlyIfItIsGivenABias) {
  GenerateOptions options{.max_tokens = 1, .temperature = 0};
  const Ids favourite = load_steered().complete(prompt_of(5), options).ids;
  const ScratchModel folder("llama");
  folder.set(R"("suppress_tokens": [99999, )" + std::to_string(favourite[0]) + "]", "generation_config.json");
  const Model model = load_steered({}, folder.path().c_str());
  EXPECT_NE(model.complete(prompt_of(5), options).ids, favourite);
  options.logit_bias = {{favourite[0], 1.0F}};
  EXPECT_EQ(model.complete(prompt_of(5), options).ids, favourite);
}

}  // namespace
}  // namespace isotone
