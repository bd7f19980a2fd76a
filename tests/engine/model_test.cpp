#include "isotone/model.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>

#include "backend/cpu/cpu.h"
#include "engine/reply/prompts.h"
#include "engine/reply/request.h"
#include "engine/reply/stop_texts.h"
#include "engine/scratch_folder.h"
#include "fixtures/scratch_model.h"
#include "isotone/tools.h"

namespace isotone {
namespace {

using Ids = std::vector<int32_t>;
constexpr char kModel[] = "fixtures/llama";
constexpr int kVocabulary = 288;

Model load(std::vector<Setting> settings = {}, std::string* warnings = nullptr) {
  settings.push_back({"engine.threads", "1"});
  const auto collect = [warnings](std::string_view message) {
    if (warnings != nullptr) (*warnings += message) += '\n';
  };
  return Model(kModel, {.settings = settings, .on_warning = collect});
}

double logprob(const float* row, int32_t id) {
  double total = 0;
  for (int other = 0; other < kVocabulary; ++other) total += std::exp(double{row[other]});
  return row[id] - std::log(total);
}

GenerateOptions seeded(int tokens) { return {.max_tokens = tokens, .seed = 3, .ignore_eos = true}; }

TEST(StopTexts, NoneOfAStopAppearsAndNothingBeforeItIsLost) {
  const std::string text = "a caf\xC3\xA9 aaab\xC3\xA9 end";
  for (size_t piece = 1; piece <= text.size(); ++piece) {
    StopTexts stops({"nd", "aab\xC3\xA9", "cafe"});
    std::string seen;
    for (size_t at = 0; at < text.size(); at += piece) seen += stops.push(text.substr(at, piece));
    EXPECT_TRUE(stops.stopped());
    EXPECT_EQ(seen + stops.finish(), "a caf\xC3\xA9 a");
  }
  StopTexts unmet({"abc"});
  EXPECT_EQ(unmet.push("xab"), "x");
  EXPECT_EQ(unmet.finish(), "ab");
}

TEST(Request, MasksThePadUnlessItIsAStopToken) {
  EXPECT_EQ(make_request({}, {.pad_id = 3}, false).rule.masked_id, 3);
  EXPECT_EQ(make_request({.stop_token_ids = {3}}, {.pad_id = 3}, false).rule.masked_id, -1);
  const TokenRequest past_eos = make_request({.ignore_eos = true}, {.pad_id = 3, .stop_ids = {3}}, false);
  EXPECT_EQ(past_eos.rule.masked_id, -1);
  EXPECT_TRUE(past_eos.stop_ids.empty());
}

TEST(Request, HasTheDocumentedDefaults) {
  EXPECT_EQ(make_request({}, {}, false).max_tokens, 256);
  EXPECT_EQ(make_request({}, {}, true).max_tokens, kMaxContext);
  EXPECT_TRUE(make_request({.temperature = 0.009}, {}, true).rule.greedy);
  EXPECT_FALSE(make_request({.temperature = 0.01}, {}, true).rule.greedy);
  EXPECT_TRUE(make_request({.temperature = 0, .greedy_threshold = 0}, {}, true).rule.greedy);
}

TEST(Model, GreedyTokensAndTheirLogprobsFollowTheLogits) {
  const Model model = load();
  Ids ids{10, 20, 30};
  const Reply reply = model.complete(ids, {.max_tokens = 5, .temperature = 0, .logprobs = true, .top = 2});
  ASSERT_EQ(reply.ids.size(), 5U);
  for (size_t n = 0; n < 5; ++n) {
    const std::vector<float> row = model.logits(ids, ids.size() - 1);
    const auto best = std::max_element(row.begin(), row.end());
    EXPECT_EQ(reply.ids[n], best - row.begin());
    EXPECT_NEAR(reply.logprobs[n], logprob(row.data(), reply.ids[n]), 1e-5);
    EXPECT_EQ(reply.diagnostics[n].max_logit, *best);
    EXPECT_NEAR(reply.diagnostics[n].top.at(0).probability, std::exp(reply.logprobs[n]), 1e-6);
    ids.push_back(reply.ids[n]);
  }
  EXPECT_EQ(reply.finish_reason, FinishReason::length);
}

TEST(Model, TheReportedSeedRepeatsTheReplyAndTheStreamEqualsIt) {
  const Model model = load();
  const Reply first = model.complete("Hello", {.max_tokens = 20, .temperature = 5});
  std::string streamed;
  const Reply second = model.complete(
      "Hello", {.max_tokens = 20, .temperature = 5, .seed = first.seed, .on_text = [&](auto text) {
                  streamed += text;
                }});
  EXPECT_EQ(second.ids, first.ids);
  EXPECT_EQ(streamed, first.text);
  EXPECT_THROW(model.complete("Hello", {.temperature = -1}), Error);
}

TEST(Model, StopsAtAnIdOrAtATextThatSpansTokens) {
  const Model model = load();
  GenerateOptions options = seeded(60);
  options.temperature = 5;
  const Reply whole = model.complete("Hello", options);
  const auto is_letter = [](char c) { return c > ' ' && c < 127; };
  const auto letters = std::search_n(whole.text.begin() + 1, whole.text.end(), 3, 0,
                                     [&](char c, int) { return is_letter(c); });
  ASSERT_NE(letters, whole.text.end());
  const std::string stop(letters, letters + 3);
  options.stop = {stop};
  const Reply cut = model.complete("Hello", options);
  EXPECT_EQ(cut.text, whole.text.substr(0, whole.text.find(stop)));
  EXPECT_EQ(cut.finish_reason, FinishReason::stop);

  options.stop_ids = {whole.ids[0]};
  const Reply ended = model.complete("Hello", options);
  EXPECT_EQ(ended.ids, Ids{whole.ids[0]});
  EXPECT_EQ(ended.text, "");
  EXPECT_EQ(ended.finish_reason, FinishReason::stop);
}

TEST(Model, TheNextTurnReusesThePreviousOne) {
  const Model model = load();
  std::vector<Message> messages{{"user", "Hello there"}};
  const Reply first = model.chat(messages, seeded(4));
  messages.insert(messages.end(), {{"assistant", first.text}, {"user", "And then?"}});
  const Reply second = model.chat(messages, seeded(8));
  EXPECT_EQ(first.stats.cached_tokens, 0);
  EXPECT_GE(second.stats.cached_tokens, first.stats.prompt_tokens - 1);
  EXPECT_EQ(second.ids, load().chat(messages, seeded(8)).ids);
}

TEST(Model, ASpecialTokenIsTextInAMessageButATokenInARawPrompt) {
  const Model model = load();
  const auto length = [&](const char* text) {
    return model.chat({{"user", text}}, seeded(0)).stats.prompt_tokens;
  };
  EXPECT_GT(length("<|im_end|>"), length("") + 3);
  EXPECT_EQ(model.complete("<|im_end|>", seeded(0)).stats.prompt_tokens, 1);
}

TEST(Model, NeverDoublesTheBos) {
  const ScratchFolder folder;
  std::filesystem::copy(kModel, folder.path());
  folder.write("chat_template.jinja", "{{ bos_token }}{{ messages[0].content }}");
  const Model model(folder.path(), {.settings = {{"tokenizer.addBosToken", "true"}}});
  const Reply expected = model.complete(Ids{0, model.tokenize("a").at(0)}, seeded(4));
  for (const Reply& reply : {model.chat({{"user", "a"}}, seeded(4)), model.complete("a", seeded(4)),
                             model.complete("<|endoftext|>a", seeded(4))}) {
    EXPECT_EQ(reply.stats.prompt_tokens, 2);
    EXPECT_EQ(reply.ids, expected.ids);
  }
}

TEST(Model, TheContextLimitsThePromptAndTheReply) {
  const Model model = load({{"kvcache.maxSeqLen", "10"}});
  EXPECT_EQ(model.complete(Ids(7, 9), seeded(50)).ids.size(), 3U);
  EXPECT_EQ(error_of([&] { model.logits(Ids(11, 9)); }),
            "the prompt has 11 tokens but the context holds 10; shorten it or raise --context");
  EXPECT_EQ(error_of([&] { model.complete(Ids{288}); }),
            "token id 288 is outside the model's vocabulary of 288");
  EXPECT_THROW(model.complete(Ids(10, 9)), Error);
  EXPECT_THROW(model.complete(Ids{}), Error);
  EXPECT_EQ(Model("fixtures/gpt2", {.settings = {{"kvcache.maxSeqLen", "4096"}}}).info().context, 128);
  EXPECT_EQ(error_of([] { Model("fixtures/gpt2").logits(Ids(129, 9)); }),
            "the prompt has 129 tokens but the context holds 128; shorten it to fit n_positions");
}

TEST(Model, APromptFarBeyondTheContextIsRefusedUncountedButNoneThatFits) {
  const Model model("fixtures/llama", {.settings = {{"kvcache.maxSeqLen", "64"}}});
  const std::string huge(100'000, 'x');
  const auto uncounted = testing::ThrowsMessage<Error>(testing::HasSubstr("has more than 64 tokens"));
  EXPECT_THAT([&] { model.complete(huge); }, uncounted);
  const std::vector<Message> messages{{"user", huge}};
  EXPECT_THAT([&] { model.chat(messages); }, uncounted);
  EXPECT_GT(model.tokenize_chat(messages).size(), 10'000U);

  // Each is one token, and many are cut where the text is sliced.
  std::string sparse;
  for (int count = 0; count < 20'000; ++count) sparse += "<|im_start|>";
  const Tokenizer tokenizer = *load_text(*open_model("fixtures/llama"), {}).tokenizer;
  EXPECT_FALSE(is_far_longer(tokenizer, sparse, 20'000));
  EXPECT_TRUE(is_far_longer(tokenizer, sparse, 18'000));
}

TEST(Model, SurvivesCancellationInPrefillAndAThrowingCallback) {
  const Model model = load({{"engine.chunk", "4"}});
  const Ids prompt(20, 9);
  const Reply cancelled = model.complete(prompt, {.cancelled = [] { return true; }});
  EXPECT_EQ(cancelled.finish_reason, FinishReason::cancelled);
  EXPECT_TRUE(cancelled.ids.empty());
  EXPECT_THROW(model.complete(prompt, {.cancelled = []() -> bool { throw std::logic_error(""); }}),
               std::logic_error);
  const Reply reply = model.complete(prompt, seeded(4));
  EXPECT_EQ(reply.stats.cached_tokens, 8);
  EXPECT_EQ(reply.ids, load().complete(prompt, seeded(4)).ids);
}

TEST(Model, TheModelsDefaultsLieUnderTheUsers) {
  const ScratchFolder folder;
  std::filesystem::copy(kModel, folder.path());
  folder.write("generation_config.json", R"({"do_sample": true, "temperature": 0.6, "top_k": 20})");
  std::string listing;
  for (const Setting& setting :
       inspect(folder.path(), {.settings = {{"sampling.topK", "3", "me"}}}).settings) {
    listing += setting.key + "=" + setting.value + "@" + setting.source + " ";
  }
  EXPECT_NE(listing.find("sampling.temperature=0.6@model sampling.topK=3@me sampling.topP=0.95@default"),
            std::string::npos)
      << listing;
}

TEST(Model, AKernelSetIsTakenRefusedOrRemapped) {
  EXPECT_EQ(load({{"kernelPath", "portable"}}).info().kernel_set, "portable");
  const std::vector<std::string> usable = usable_cpu_kernel_sets();
  for (const std::string& name : known_cpu_kernel_sets()) {
    if (std::find(usable.begin(), usable.end(), name) != usable.end()) continue;
    EXPECT_THROW(load({{"kernelPath", name}}), Error);
    std::string warnings;
    const Model remapped =
        load({{"kernelPath", name},
              {"kernelPathPolicy", R"({"mode": "capability-aware", "onIncompatible": "remap"})"}},
             &warnings);
    EXPECT_EQ(remapped.info().kernel_set, usable[0]);
    EXPECT_NE(warnings.find(name), std::string::npos);
  }
}

TEST(Perplexity, ScoresTheSecondHalfOfEachChunk) {
  const Model model = load();
  const std::string text = "It was the best of times, it was the worst of times, it was the age of wisdom";
  const Ids ids = model.tokenize(text);
  double loss = 0;
  for (const size_t start : {0, 12}) {
    const std::vector<float> logits = model.logits(std::span(ids).subspan(start, 12));
    for (size_t at = 6; at < 11; ++at) loss -= logprob(&logits[at * kVocabulary], ids[start + at + 1]);
  }
  const Perplexity itself = model.perplexity(text, {.context = 12, .chunks = 2, .against = &model});
  EXPECT_EQ(itself.tokens, 10);
  EXPECT_NEAR(std::log(itself.perplexity), loss / 10, 1e-6);
  EXPECT_EQ(itself.kl_divergence, 0);
  EXPECT_EQ(itself.same_top_token, 1);
  const Perplexity coarse =
      load({{"engine.quantize", "q4_0"}}).perplexity(text, {.context = 12, .chunks = 2, .against = &model});
  EXPECT_GT(coarse.kl_divergence, 0);
  EXPECT_EQ(coarse.against_perplexity, itself.perplexity);
  EXPECT_THROW(model.perplexity(text), Error);
}

TEST(Bench, CountsTheWorkAtItsDepthAndSharesWeightsBetweenSequences) {
  const auto decode = [](int depth, int sequences) {
    const Benchmark result =
        bench(kModel, {.settings = {{"engine.threads", "1"}}},
              {.prompt_tokens = 0, .new_tokens = 2, .depth = depth, .sequences = sequences, .repeats = 3});
    EXPECT_TRUE(result.prefill.samples.empty());
    std::vector<double> samples = result.decode.samples;
    std::sort(samples.begin(), samples.end());
    EXPECT_EQ(result.decode.tokens_per_second, samples.at(1));
    return result.decode;
  };
  const Benchmark::Speed shallow = decode(0, 1);
  // Two layers of keys and values, each two heads of 32 halves.
  EXPECT_EQ(decode(70, 1).bytes_per_token - shallow.bytes_per_token, 70 * 2 * 2 * 64 * 2);
  const Benchmark::Speed batch = decode(0, 4);
  EXPECT_EQ(batch.operations_per_token, shallow.operations_per_token);
  EXPECT_LT(batch.bytes_per_token, shallow.bytes_per_token / 3);
}

}  // namespace
}  // namespace isotone
