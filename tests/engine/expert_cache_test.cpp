#include "isotone/expert_cache.h"

#include <gmock/gmock.h>

#include <atomic>
#include <thread>

#include "backend/cpu/expert_feed.h"
#include "cache/expert_traces.h"
#include "engine/replies.h"
#include "engine/scratch_folder.h"
#include "system/mapped_file.h"

namespace isotone {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using ExpertIds = std::vector<ExpertId>;

const std::string kMixture = "fixtures/qwen3-moe-gguf/model.gguf";

Model load_mixture(const std::string& path, std::vector<Setting> settings = {}) {
  settings.insert(settings.begin(),
                  {{"engine.device", "cpu"}, {"engine.threads", "2"}, {"kvcache.maxSeqLen", "128"}});
  return Model(path, {.settings = settings});
}

int64_t slot_bytes(const std::string& path, std::vector<Setting> settings = {}) {
  settings.push_back({"moe.cache.maxBytes", "1M"});
  const ExpertCache cache(load_mixture(path, settings));
  cache.insert({0, 0});
  return cache.stats().used_bytes / cache.stats().resident;
}

Model load_with_slots(const std::string& path, int slots, std::vector<Setting> settings = {}) {
  settings.push_back({"moe.cache.maxBytes", std::to_string(slots * slot_bytes(path, settings))});
  return load_mixture(path, settings);
}

// A prompt's logits, and then those of single steps.
std::vector<float> prefill_and_decode(const Model& model) {
  const Ids ids = random_ids(18, 1);
  std::vector<float> all = model.logits(std::span(ids).first(14));
  for (size_t end = 15; end <= ids.size(); ++end) {
    for (const float logit : model.logits(std::span(ids).first(end), end - 1)) all.push_back(logit);
  }
  return all;
}

TEST(ExpertCache, AnySizeGivesTheBitsOfResidentExperts) {
  // Plain, split MXFP4 with interleaved rows and biases, converted, and with dense layers first.
  const std::vector<std::pair<std::string, std::vector<Setting>>> cases{
      {kMixture, {}},
      {"fixtures/gpt-oss", {}},
      {"fixtures/granite-moe", {{"engine.quantize", "q8_0"}}},
      {"fixtures/lfm2-moe", {{"moe.cache.policy", "lru"}}}};
  for (const auto& [path, settings] : cases) {
    const std::vector<float> expected = prefill_and_decode(load_mixture(path, settings));
    for (const int slots : {1, 3}) {
      const Model model = load_with_slots(path, slots, settings);
      EXPECT_EQ(prefill_and_decode(model), expected) << path << " " << slots;
      const ExpertCacheStats stats = *model.status().expert_cache;
      EXPECT_GT(stats.evictions, 0);
      EXPECT_EQ(stats.resident, slots);
      EXPECT_EQ(stats.leased, 0);
    }
  }
}

TEST(ExpertCache, APromptLoadsEachExpertOnceThoughALayerDoesNotFit) {
  const Model model = load_with_slots(kMixture, 1);
  const Stats stats = model.complete(random_ids(40, 2), {.max_tokens = 1}).stats;
  int64_t chosen = 0;
  for (const ExpertLoad& load : stats.experts)
    chosen += std::ssize(load.tokens) - std::count(load.tokens.begin(), load.tokens.end(), 0);
  EXPECT_EQ(stats.expert_cache->misses, chosen);
  EXPECT_EQ(stats.expert_cache->evictions, chosen - 1);
}

TEST(ExpertCache, PinsAndLeasesOutlastStepsAndClearing) {
  const Model model = load_with_slots(kMixture, 4, {{"moe.cache.pinned", "[[1, 2]]"}});
  const ExpertCache cache(model);
  EXPECT_EQ(cache.residents(), (ExpertIds{{1, 2}}));
  EXPECT_FALSE(cache.look_up({0, 1}));
  cache.prefetch({{0, 1}});
  auto lease = cache.look_up({0, 1});
  cache.pin({{0, 3}});
  EXPECT_TRUE(cache.contains({0, 3}));
  const ExpertCacheStats stats = cache.stats();
  EXPECT_EQ(std::tuple(stats.hits, stats.misses, stats.leased, stats.pinned), std::tuple(1, 1, 1, 2));

  EXPECT_THAT([&] { cache.pin({{0, 0}}); }, ThrowsMessage<Error>(HasSubstr("a step needs")));
  EXPECT_THAT([&] { cache.resize(stats.allowed_bytes - 1); },
              ThrowsMessage<Error>(HasSubstr("cannot shrink")));
  EXPECT_THAT([&] { cache.resize(stats.allowed_bytes + 1); }, ThrowsMessage<Error>(HasSubstr("cannot grow")));
  EXPECT_THAT([&] { cache.insert({0, 99}); }, ThrowsMessage<Error>(HasSubstr("no expert 99")));
  EXPECT_THAT([&] { cache.contains({-1, 0}); }, ThrowsMessage<Error>(HasSubstr("no layer -1")));

  const std::vector<float> expected = prefill_and_decode(load_mixture(kMixture));
  EXPECT_EQ(prefill_and_decode(model), expected);
  cache.clear();
  EXPECT_EQ(cache.residents(), (ExpertIds{{0, 1}, {0, 3}, {1, 2}}));
  lease.reset();
  cache.unpin({{1, 2}});
  cache.resize(stats.allowed_bytes / 2);
  cache.clear();
  EXPECT_EQ(cache.residents(), (ExpertIds{{0, 3}}));
  EXPECT_EQ(prefill_and_decode(model), expected);
}

TEST(ExpertCache, ChangingItWhileRequestsRunChangesNoReply) {
  const GenerateOptions options{.max_tokens = 12, .seed = 3, .ignore_eos = true, .logprobs = true};
  const Model plain = load_mixture(kMixture);
  const Model model = load_with_slots(kMixture, 6);
  const ExpertCache cache(model);
  const int64_t slot = cache.stats().allowed_bytes / 6;
  std::atomic<int> running = 2;
  std::vector<std::jthread> callers;
  for (const uint32_t seed : {1, 2}) {
    callers.emplace_back([&, seed] {
      const Ids prompt = random_ids(9, seed);
      EXPECT_EQ(model.complete(prompt, options).logprobs, plain.complete(prompt, options).logprobs);
      --running;
    });
  }
  for (int turn = 0; running > 0; ++turn) {
    cache.resize((2 + turn % 5) * slot);
    cache.prefetch({{1, turn % 4}, {0, turn % 3}});
    const auto lease = cache.look_up({1, turn % 4});
    if (turn % 7 == 0) cache.clear();
    EXPECT_LE(cache.stats().used_bytes, (2 + turn % 5) * slot);
    std::this_thread::yield();
  }
}

TEST(ExpertCache, ResidentExpertsAreAllPresentAndCannotLeave) {
  const Model model = load_mixture(kMixture);
  const ExpertCache cache(model);
  EXPECT_FALSE(cache.loads_on_demand());
  EXPECT_FALSE(model.status().expert_cache);
  EXPECT_EQ(cache.residents().size(), cache.layers().size() * cache.layers()[0]);
  EXPECT_TRUE(cache.look_up({1, 1}));
  cache.pin(cache.residents());
  EXPECT_EQ(cache.stats().pinned, cache.stats().resident);
  EXPECT_THAT([&] { cache.clear(); }, ThrowsMessage<Error>(HasSubstr("moe.cache.maxBytes")));
  EXPECT_THAT([] { ExpertCache(load_mixture("fixtures/llama")); },
              ThrowsMessage<Error>(HasSubstr("no experts")));
}

TEST(ExpertCache, WrongPinsAreRefusedByName) {
  for (const char* pins : {"[99]", "[-1]", "[0.5]", "[[9, 0]]", "[[0]]", R"(["a"])"}) {
    EXPECT_THAT(
        [&] {
          load_mixture(kMixture, {{"moe.cache.pinned", pins}});
        },
        ThrowsMessage<Error>(HasSubstr("moe.cache.pinned")));
  }
  const ExpertCache cache(
      load_mixture(kMixture, {{"moe.cache.maxBytes", "1M"}, {"moe.cache.pinned", "[1]"}}));
  EXPECT_EQ(cache.stats().pinned, std::ssize(cache.layers()));
}

// Layers whose experts each have `matrix` three times.
Program experts_program(int layers, int experts, const Matrix& matrix) {
  Program program;
  program.values.push_back({.width = 32});
  program.weights.push_back({.matrix = matrix});
  const Experts action{.input = 0, .experts = std::vector<Expert>(experts, {0, 0, 0})};
  program.operations.assign(layers, {.action = action});
  return program;
}

TEST(ExpertCache, AFailedReadFailsItsRequestAndTheNextOneWorks) {
  const ScratchFolder folder;
  const std::string whole(MappedFile(kMixture).text());
  const std::string path = folder.write("model.gguf", whole);
  const Model model = load_with_slots(path, 2);
  // These steps also finish packing the other weights.
  const std::vector<float> expected = prefill_and_decode(model);
  prefill_and_decode(model);
  const ExpertCache cache(model);
  std::filesystem::resize_file(path, whole.size() * 2 / 3);
  EXPECT_THAT([&] { model.logits(random_ids(30, 5)); }, ThrowsMessage<Error>(HasSubstr("the file ends")));
  EXPECT_THROW(cache.pin({{1, 0}}), Error);
  EXPECT_EQ(cache.stats().leased + cache.stats().pinned, 0);
  cache.prefetch({{1, 0}, {1, 1}});
  folder.write("model.gguf", whole);
  EXPECT_EQ(prefill_and_decode(model), expected);
}

TEST(ExpertCache, RealTracesReachTheKnownHitRatesThroughTheSlots) {
  const Matrix matrix = Matrix::from_floats(1, 32, std::vector<float>(32));
  for (const KnownRates& known : kKnownRates) {
    const ExpertTrace trace = read_expert_trace(known.trace);
    if (trace.visits.empty()) GTEST_SKIP() << "ISOTONE_TEST_DATA has no expert-traces";
    const Program program = experts_program(trace.layers, kTraceExperts, matrix);
    std::vector<int> one_each(kTraceExperts + 1);
    std::iota(one_each.begin(), one_each.end(), 0);
    const auto idle = [](std::span<const int>) {};
    for (size_t i = 0; i < kTraceShares.size(); ++i) {
      cpu::ExpertFeed feed(program,
                           {.expert_bytes = trace.capacity(i) * 3 * cpu::PackedMatrix::size_of(matrix)});
      for (ExpertTrace::Visit visit : trace.visits) {
        std::sort(visit.experts.begin(), visit.experts.end());
        feed.run({visit.layer, 1, visit.experts, one_each, idle, idle});
      }
      const double rate = 100 * feed.slots().stats().hit_rate();
      std::printf("%s %d%%: %.2f\n", known.trace, kTraceShares[i], rate);
      EXPECT_GE(rate, known.frequency[i] - kRateRounding);
    }
  }
}

}  // namespace
}  // namespace isotone
