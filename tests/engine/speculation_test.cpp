// Whatever is drafted, a reply has the tokens and log-probabilities of the plain run.
#include <gtest/gtest.h>

#include <array>
#include <map>

#include "engine/draft_cases.h"
#include "engine/gpu_stand_in.h"
#include "engine/reply/request.h"
#include "fixtures/fixtures.h"
#include "fixtures/scratch_model.h"

namespace isotone {
namespace {

using testing::HasSubstr;

Ids ids_of(const Ids& prompt, const Text& reply) {
  Ids ids = prompt;
  for (const auto& token : reply) ids.push_back(token.first);
  return ids;
}

// Knows each case's reply, which it finds by the seed, and is wrong at random.
class Unreliable final : public Drafter {
 public:
  Unreliable(const std::vector<Case>& cases, int wrong_in_ten) : wrong_in_ten_(wrong_in_ten) {
    for (const Case& one : cases) texts_[one.request.rule.seed] = ids_of(one.prompt, one.reply);
  }

  void suggest(std::span<Job* const> jobs, std::span<Suggestion> next) override {
    for (size_t index = 0; index < jobs.size(); ++index) {
      const Ids& text = texts_.at(jobs[index]->request.rule.seed);
      const size_t place = jobs[index]->draft.text.size();
      const bool wrong = place >= text.size() || static_cast<int>(random_() % 10) < wrong_in_ten_;
      next[index] = {wrong ? static_cast<int32_t>(8 + random_() % 56) : text[place], 0.8F};
    }
  }
  void forget(const Job& /*job*/) override {}

 private:
  int wrong_in_ten_;
  std::map<uint32_t, Ids> texts_;
  std::mt19937 random_{1};
};

class Speculation : public testing::TestWithParam<std::tuple<const char*, const char*>> {
 protected:
  void SetUp() override {
    if (device() == "cuda" && !why_no_gpu().empty()) GTEST_SKIP() << why_no_gpu();
    const std::vector<TokenRequest> requests{
        {.max_tokens = 30, .rule = {.greedy = true, .penalty = 1.5F, .penalty_window = 8, .seed = 1}},
        {.max_tokens = 99, .rule = {.temperature = 3, .top_k = 20, .seed = 2}},  // to the context's end
        {.max_tokens = 40, .rule = {.temperature = 3, .seed = 3}},
        {.max_tokens = 20, .rule = {.temperature = 0.8F, .seed = 4}, .steering = {.frequency_penalty = 1}}};
    Engine plain(runtime());
    for (const TokenRequest& request : requests) {
      const uint32_t seed = request.rule.seed;
      Case& one = cases.emplace_back(Case{random_ids(seed == 2 ? kContext - 25 : 50, seed), request});
      one.request.logprobs = true;
      if (seed == 3) one.request.stop_ids = {run_together(plain, {&one, 1})[0][22].first};
      one.reply = run_together(plain, {&one, 1})[0];
    }
  }

  static std::string device() { return std::get<1>(GetParam()); }

  Runtime runtime(int sequences = 4) const {
    const bool stands_in = device() == "stand_in";
    Runtime made = make_runtime(model, {.context = kContext, .sequences = sequences},
                                {.device = stands_in ? "cpu" : device(), .threads = 1}, warnings_of({}));
    return stands_in ? GpuStandIn::wrap(std::move(made)) : std::move(made);
  }

  LoadedModel model = load_fixture(std::get<0>(GetParam()), "");
  std::vector<Case> cases;
};

TEST_P(Speculation, ADrafterThatIsWrongAtRandomChangesNothing) {
  Engine engine(runtime(), warnings_of({}), always(std::make_unique<Unreliable>(cases, 3)));
  for (const Case& one : cases) {
    expect_plain_replies(engine, {&one, 1});
    // The cache holds all that was accepted, and nothing that was not.
    const Ids next = ids_of(one.prompt, one.reply);
    if (next.size() == kContext) continue;
    Engine plain(runtime());
    int cached = 0;
    const auto collect = [](Engine& on, const Ids& prompt, int& found) {
      Text text;
      TokenRequest request = seeded_request(2);
      found = on.generate(prompt, request, [&](std::span<NewToken> fresh) {
                  return append(text, fresh), true;
                }).cached_tokens;
      return text;
    };
    const Text expected = collect(plain, next, cached);
    EXPECT_EQ(collect(engine, next, cached), expected);
    EXPECT_EQ(cached, std::ssize(next) - 1);
  }
  const ModelStatus status = engine.status();
  EXPECT_GT(status.accepted_tokens, 20);
  EXPECT_GT(status.drafted_tokens - status.accepted_tokens, 20);
}

TEST_P(Speculation, NorDoesItInABatchThatIsShortOfMemory) {
  for (const int sequences : {4, 1}) {
    Runtime scarce = runtime(sequences);
    if (sequences == 1 && scarce.schedule.state.slots > 0) scarce.schedule.state.slots = 4;
    Engine engine(std::move(scarce), warnings_of({}), always(std::make_unique<Unreliable>(cases, 2)));
    expect_plain_replies(engine, std::span(cases).first(sequences == 1 ? 4 : 3));
    EXPECT_GT(engine.status().accepted_tokens, 10);
  }
}

// With the same draws a model foretells itself, at any temperature.
TEST_P(Speculation, ADraftModelUsesTheSameDraws) {
  Engine engine(runtime(), warnings_of({}), always(make_model_drafter(runtime(), model.vocabulary)));
  expect_plain_replies(engine, cases);
  const ModelStatus status = engine.status();
  EXPECT_GT(status.accepted_tokens, 40);
  EXPECT_GT(status.accepted_tokens, status.drafted_tokens * 9 / 10);
}

const auto kName = [](const auto& test) {
  std::string name = std::string(std::get<0>(test.param)) + "_" + std::get<1>(test.param);
  std::replace(name.begin(), name.end(), '-', '_');
  return name;
};

INSTANTIATE_TEST_SUITE_P(Fixtures, Speculation,
                         testing::Combine(testing::Values("llama", "gemma4", "lfm3", "qwen35-moe"),
                                          testing::Values("cpu", "cuda")),
                         kName);
INSTANTIATE_TEST_SUITE_P(Others, Speculation,
                         testing::Values(std::tuple("gemma3", "stand_in"), std::tuple("qwen35", "stand_in"),
                                         std::tuple("qwen35", "reference")),
                         kName);

Case plain_case(const LoadedModel& model, const TokenRequest& request, const std::string& device = "") {
  Case one{random_ids(20, request.rule.seed), request};
  Engine plain(runtime_of(model, device));
  one.reply = run_together(plain, {&one, 1})[0];
  return one;
}

// No plain run ever has token 7.
class FailsAtSeven final : public Executor {
 public:
  explicit FailsAtSeven(std::unique_ptr<Executor> inner) : inner_(std::move(inner)) {}

  void run(const Step& step, std::span<float> result, std::vector<KernelTiming>* timings) override {
    inner_->run(step, result, timings);
    if (std::count(step.tokens.begin(), step.tokens.end(), 7) > 0) fail_cache_overflow(0);
  }
  void copy_block(int32_t from, int32_t to) override { inner_->copy_block(from, to); }
  void copy_state(int32_t from, int32_t to) override { inner_->copy_state(from, to); }
  std::string kernel_set() const override { return inner_->kernel_set(); }
  std::vector<KernelInfo> kernels() const override { return {}; }

 private:
  std::unique_ptr<Executor> inner_;
};

struct Scripted final : Drafter {
  explicit Scripted(std::function<Suggestion(const Job&)> script) : next_for(std::move(script)) {}
  void suggest(std::span<Job* const> jobs, std::span<Suggestion> next) override {
    for (size_t index = 0; index < jobs.size(); ++index) next[index] = next_for(*jobs[index]);
  }
  void forget(const Job& /*job*/) override {}
  int unread(const Job& /*job*/) override { return backlog; }

  std::function<Suggestion(const Job&)> next_for;
  int backlog = 0;
};

TEST(Drafts, AFaultInADraftedRowIsNotTheRequests) {
  for (const char* name : {"llama", "lfm2"}) {
    const LoadedModel model = load_fixture(name, "");
    TokenRequest request = seeded_request(15);
    request.rule.masked_id = 7;
    const Case one = plain_case(model, request, "cpu");
    for (const bool stands_in : {false, true}) {
      Runtime fragile = runtime_of(model, "cpu");
      fragile.executor = std::make_unique<FailsAtSeven>(std::move(fragile.executor));
      int asked = 0;
      Engine engine(stands_in ? GpuStandIn::wrap(std::move(fragile)) : std::move(fragile), warnings_of({}),
                    always(std::make_unique<Scripted>([&](const Job&) {
                             return ++asked, Suggestion{7, 1};
                           }),
                           2));
      expect_plain_replies(engine, {&one, 1});
      EXPECT_GT(asked, 2);
    }
  }
}

TEST(Drafts, ADrafterThatFailsIsReportedAndLeftOut) {
  const LoadedModel model = load_fixture("llama", "");
  const Case one = plain_case(model, seeded_request(10));
  Engine engine(runtime_of(model), warnings_of({}),
                always(std::make_unique<Scripted>([](const Job&) -> Suggestion { fail_cache_overflow(3); })));
  Text text;
  const Engine::Outcome outcome = engine.generate(
      one.prompt, one.request, [&](std::span<NewToken> fresh) { return append(text, fresh), true; });
  EXPECT_EQ(text, one.reply);
  EXPECT_THAT(outcome.draft_fault, HasSubstr("layer 3"));
}

TEST(Drafts, ADrafterIsNotAskedWhileItHasTooMuchToRead) {
  const LoadedModel model = load_fixture("llama", "");
  const Case one = plain_case(model, seeded_request(40));
  for (const int backlog : {0, 100'000}) {
    int asked = 0;
    auto drafter = std::make_unique<Scripted>([&](const Job&) { return ++asked, Suggestion{9, 1}; });
    drafter->backlog = backlog;
    Engine engine(runtime_of(model), warnings_of({}), {.most_tokens = 5, .drafter = std::move(drafter)});
    expect_plain_replies(engine, {&one, 1});
    EXPECT_EQ(asked > 0, backlog == 0);
  }
}

TEST(Drafts, ADraftModelNeedNotReadWhatItHasReadBefore) {
  const LoadedModel model = load_fixture("llama", "");
  const std::unique_ptr<Drafter> drafter = make_model_drafter(runtime_of(model), model.vocabulary);
  Job job;
  job.request = seeded_request(5);
  job.draft.text = job.sequence.tokens = random_ids(50, 1);
  EXPECT_EQ(drafter->unread(job), 50);
  Suggestion next;
  drafter->suggest(std::array{&job}, {&next, 1});
  EXPECT_EQ(drafter->unread(job), 0);
  drafter->forget(job);
  job.sequence.tokens.resize(70, 9);
  EXPECT_EQ(drafter->unread(job), 20);
}

TEST(Drafts, AGpuKeepsRunningAheadWhereGuessesDoNotPay) {
  const LoadedModel model = load_fixture("llama", "");
  TokenRequest request = seeded_request(41);
  request.rule.penalty = 1000;  // so that look-up finds nothing
  request.rule.penalty_window = kContext;
  request.rule.greedy = true;
  Engine engine(GpuStandIn::wrap(runtime_of(model, "cpu")), warnings_of({}), {.most_tokens = 16});
  const Engine::Outcome outcome = engine.generate(Ids{9}, request, [](std::span<NewToken>) { return true; });
  EXPECT_EQ(outcome.drafted_tokens, 0);
  EXPECT_EQ(outcome.gpu->batched_steps, 40);
}

constexpr char kListSchema[] = R"({"type": "array", "minItems": 3, "maxItems": 3, "items": {"type": "object",
  "properties": {"the harbour": {"type": "boolean"}, "its lighthouse": {"enum": [1, 22, 333]}},
  "required": ["the harbour", "its lighthouse"], "additionalProperties": false}})";

TEST(Drafts, WrongGuessesDoNotMoveAGrammar) {
  const LoadedModel model = load_fixture("llama", "");
  const std::optional<grammar::Compiler> compiler(std::in_place,
                                                  *load_text(*open_model("fixtures/llama"), {}).tokenizer);
  TokenRequest request = seeded_request(150);
  request.grammar = completion_grammar(kListSchema, compiler);
  const std::vector<Case> cases{plain_case(model, request)};
  Engine engine(runtime_of(model), warnings_of({}), always(std::make_unique<Unreliable>(cases, 3)));
  expect_plain_replies(engine, cases);
  EXPECT_GT(engine.status().accepted_tokens, 20);
}

TEST(Drafts, AGrammarsForcedTokensAreAccepted) {
  const GenerateOptions options{
      .seed = 2, .schema = R"({"const": "a text that nobody could foretell"})", .logprobs = true};
  const Reply reply = load_with_draft("lookup").complete("a", options);
  expect_same(reply, load_with_draft("none").complete("a", options));
  EXPECT_GT(reply.stats.accepted_tokens, reply.stats.generated_tokens / 2);
}

TEST(Drafts, AStopTextEndsTheReplyInTheMiddleOfADraft) {
  const Model plain = load_with_draft("lookup", "fixtures/llama", {{"generation.useSpeculative", "false"}});
  const Model drafted = load_with_draft("fixtures/llama");
  GenerateOptions options{.seed = 3, .schema = kListSchema, .logprobs = true, .top = 2};
  for (const char* stop : {"harb", "lighthouse", "}"}) {
    options.stop = {stop};
    const Reply reply = drafted.complete("a", options);
    expect_same(reply, plain.complete("a", options));
    EXPECT_EQ(reply.stop_text, stop);
    EXPECT_GT(reply.stats.accepted_tokens, 0);
  }
}

TEST(Drafts, TheSettingBoundsEachDraft) {
  const Model model =
      load_with_draft("fixtures/llama", "fixtures/llama",
                      {{"speculative.numDraftTokens", "3"}, {"generation.disableMultiTokenDecode", "true"}});
  const Reply reply =
      model.complete("a", {.max_tokens = 41, .temperature = 5, .seed = 1, .ignore_eos = true});
  EXPECT_EQ(reply.stats.accepted_tokens, 30);
  EXPECT_EQ(model.status().steps, 11);
}

TEST(Drafts, ASourceThatCannotServeIsRefused) {
  const ScratchModel other("llama");
  std::string tokenizer = other.read("tokenizer.json");
  const size_t x = tokenizer.find("\"X\":"), y = tokenizer.find("\"Y\":");
  std::swap(tokenizer.at(x + 1), tokenizer.at(y + 1));
  other.write("tokenizer.json", tokenizer);
  EXPECT_THAT(error_of([&] { load_with_draft(other.path()); }), HasSubstr("has a different tokenizer"));
  EXPECT_THAT(error_of([&] { load_with_draft("fixtures/lfm2"); }), HasSubstr("has a different tokenizer"));
  EXPECT_THAT(error_of([&] { load_with_draft("fixtures/bert"); }), HasSubstr("is an encoder"));
  EXPECT_THAT(error_of([&] { load_with_draft("mtp"); }), HasSubstr("has no multi-token-prediction layer"));
}

}  // namespace
}  // namespace isotone
