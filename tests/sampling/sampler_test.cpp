#include "sampling/sampler.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <random>
#include <set>

#include "isotone/error.h"
#include "sampling/diagnostics.h"

namespace isotone::sampling {
namespace {

using Ids = std::vector<int32_t>;
using TokenBias = decltype(Steering::bias);
constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

int32_t pick(std::vector<float> logits, const Rule& rule, const Ids& history = {}, uint32_t n = 0) {
  return Sampler().pick(logits, rule, history, n).id;
}

std::set<int32_t> reachable(const std::vector<float>& logits, const Rule& rule) {
  std::set<int32_t> ids;
  for (uint32_t n = 0; n < 300; ++n) ids.insert(pick(logits, rule, {}, n));
  return ids;
}

std::vector<float> logs(std::vector<float> probabilities) {
  for (float& value : probabilities) value = std::log(value);
  return probabilities;
}

// The definition, with a full sort and the maths library.
int32_t plain_pick(const std::vector<float>& logits, const Rule& rule, uint32_t n) {
  Ids order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](int left, int right) { return logits[left] > logits[right]; });
  if (rule.top_k > 0) order.resize(std::min<size_t>(order.size(), rule.top_k));
  std::vector<double> weights;
  for (const int32_t id : order)
    weights.push_back(std::exp((double{logits[id]} - logits[order[0]]) / rule.temperature));
  const auto crossing = [&](double part) {
    std::vector<double> totals(weights.size());
    std::partial_sum(weights.begin(), weights.end(), totals.begin());
    return std::lower_bound(totals.begin(), totals.end(), part * totals.back()) - totals.begin();
  };
  weights.resize(crossing(rule.top_p) + 1);
  std::erase_if(weights, [&](double value) { return value < rule.min_p; });
  return order[crossing(mulberry32(rule.seed, n) / 4294967296.0)];
}

TEST(Penalties, AreTheSameHoweverMuchOfTheReplyIsTallied) {
  const std::vector<int32_t> reply{3, 0, 3, 1, 0, 3, 2};
  Steering steering{.presence_penalty = 0.5F, .frequency_penalty = 1};
  for (const int32_t next : reply) {
    // The ids come 2, 1, 1 and 3 times, so these all fall to 0.
    for (const int32_t best : {0, 1, 2, 3, 4}) {
      std::vector<float> logits{2.5F, 1.5F, 1.5F, 3.5F, 0};
      logits[best] += 0.25F;
      EXPECT_EQ(Sampler().pick(logits, {.greedy = true}, reply, reply.size(), steering).id, best);
    }
    steering.count(next);
  }
}

TEST(Steering, PenaltiesCountTheReplyAloneAndTheLogitsAreRestored) {
  const std::vector<float> original = {5, 4.5F, 3.9F, 3.2F};
  const auto best = [&](const Steering& steering, uint32_t generated) {
    std::vector<float> logits = original;
    const Rule rule{.greedy = true, .penalty = 1.001F, .penalty_window = 9};
    const int32_t id = Sampler().pick(logits, rule, Ids{2, 0, 0, 1}, generated, steering).id;
    EXPECT_EQ(logits, original);
    return id;
  };
  EXPECT_EQ(best({.presence_penalty = 1}, 3), 0);                                // 4, 3.5, 3.9
  EXPECT_EQ(best({.frequency_penalty = 1}, 3), 2);                               // 3, 3.5, 3.9
  EXPECT_EQ(best({.frequency_penalty = 1}, 4), 1);                               // 3, 3.5, 2.9
  EXPECT_EQ(best({.presence_penalty = 1, .frequency_penalty = 1}, 4), 3);        // 2, 2.5, 1.9
  EXPECT_EQ(best({.frequency_penalty = -1}, 1), 1);                              // 5, 5.5
  EXPECT_EQ(best({.frequency_penalty = 1, .bias = {{0, 1}, {3, 0.5F}}}, 3), 0);  // 4, 3.5, 3.9, 3.7
}

TEST(Steering, AFullBiasBansOrForcesWithinTheMask) {
  std::vector<float> logits = {500, 1, -500, 0};
  const auto best = [&](const TokenBias& bias, const std::vector<uint64_t>& mask) {
    return Sampler().pick(logits, {.temperature = 0.01F}, {}, 0, {.bias = bias}, mask).id;
  };
  EXPECT_EQ(best({{0, -100}}, {}), 1);
  EXPECT_EQ(best({{2, 100}}, {}), 2);
  EXPECT_EQ(best({{2, 100}, {3, 100}}, {}), 3);
  EXPECT_EQ(best({{2, 100}}, {0b1010}), 1);
  EXPECT_THROW(best({{1, -100}}, {0b0010}), Error);
}

TEST(Sampler, AMaskIsTheSameAsRemovingLogits) {
  std::mt19937_64 random(5);
  std::normal_distribution<float> normal(0, 2);
  for (uint32_t n = 0; n < 40; ++n) {
    std::vector<float> logits(300);
    for (float& logit : logits) logit = normal(random);
    const std::vector<uint64_t> mask = {random() & random(), 0, random(), uint64_t{1} << n};
    std::vector<float> removed = logits;
    for (size_t id = 0; id < logits.size(); ++id) {
      if (id >= 256 || (mask[id / 64] >> id % 64 & 1) == 0) removed[id] = -kInfinity;
    }
    const Rule rule{.top_k = static_cast<int>(n % 4 * 5), .top_p = 0.9F};
    EXPECT_EQ(Sampler().pick(logits, rule, {}, n, {}, mask).id, pick(removed, rule, {}, n));
  }
}

// A device sums weight() itself, and must give the same log-probabilities.
TEST(Diagnostics, TheTotalIsExactlyTheSumOfTheSharedWeights) {
  std::mt19937 random(2);
  for (const size_t size : {1, 7, 64, 9001}) {
    for (const float spread : {0.0F, 1.0F, 8.0F}) {
      std::vector<float> logits(size);
      for (float& logit : logits) logit = spread * std::normal_distribution<float>()(random);
      const float best = *std::max_element(logits.begin(), logits.end());
      logits.insert(logits.begin(), {kNan, kInfinity, -kInfinity, best - 28, best - 27.9F});
      uint64_t total = 0;
      for (const float logit : logits) total += std::isfinite(logit) ? weight(logit, best, 1) : 0;
      EXPECT_EQ(log_total(logits), best + std::log(static_cast<double>(total) / kFullWeight));
    }
  }
}

TEST(Mulberry32, GivesTheOutputsOfTheSequentialGenerator) {
  EXPECT_EQ(mulberry32(0, 0), 1144304738U);
  EXPECT_EQ(mulberry32(0, 1), 1416247U);
  EXPECT_EQ(mulberry32(42, 7), 2683257857U);
  EXPECT_EQ(mulberry32(4294967295U, 3), 4054706436U);
}

TEST(Arithmetic, AWeightIsTheExponential) {
  EXPECT_EQ(weight(3, 3, 0.5F), kFullWeight);
  EXPECT_EQ(weight(-3e38F, 3e38F, 1), 0U);
  for (int step = 0; step < 3000; ++step) {
    const float x = -0.01F * static_cast<float>(step);
    const double expected = std::exp(double{x}) * kFullWeight;
    EXPECT_NEAR(static_cast<double>(weight(x, 0, 1)), expected, 1 + 4e-7 * expected) << x;
  }
}

TEST(Arithmetic, AShareIsRoundedUpWithoutOverflow) {
  std::mt19937_64 random(1);
  for (int trial = 0; trial < 1000; ++trial) {
    const uint64_t total = random() >> (1 + trial % 60);
    const uint64_t part = trial % 5 == 0 ? fraction(1) : random() >> 32;
    EXPECT_EQ(share(total, part), static_cast<uint64_t>((__uint128_t{total} * part + 0xFFFFFFFFU) >> 32));
  }
}

TEST(Sampler, AgreesWithAFullSort) {
  std::mt19937 random(2);
  Sampler sampler;
  for (uint32_t trial = 0; trial < 400; ++trial) {
    std::vector<float> logits(1 + random() % 500);
    // Coarse values make many ties.
    for (float& logit : logits) logit = static_cast<float>(random() % 200) / 16 - 6;
    const Rule rule{.temperature = 0.3F + static_cast<float>(random() % 20) / 10,
                    .top_k = static_cast<int>(trial % 3 == 0 ? 0 : random() % 90),
                    .top_p = trial % 2 == 0 ? 1 : 0.913F,
                    .min_p = trial % 5 == 0 ? 0.07F : 0,
                    .seed = static_cast<uint32_t>(random())};
    EXPECT_EQ(sampler.pick(logits, rule, {}, trial).id, plain_pick(logits, rule, trial)) << trial;
  }
}

TEST(Sampler, DrawsAfreshForEveryTokenAndInProportion) {
  const std::vector<float> probabilities{0.1F, 0.6F, 0.3F};
  std::vector<int> counts(3);
  for (uint32_t n = 0; n < 4000; ++n) ++counts[pick(logs(probabilities), {.seed = 7}, {}, n)];
  for (int id = 0; id < 3; ++id) EXPECT_NEAR(counts[id] / 4000.0, probabilities[id], 0.025);
}

TEST(Sampler, TiesGoToTheLowerId) {
  std::vector<float> logits(1000, -1);
  logits[900] = 0.0F;
  logits[300] = -0.0F;
  logits[600] = 0.0F;
  EXPECT_EQ(pick(logits, {.greedy = true}), 300);
  EXPECT_EQ(reachable(logits, {.top_k = 4}), (std::set{0, 300, 600, 900}));
}

TEST(Sampler, TopPIsRenormalisedAfterTopKAndKeepsTheCrossingToken) {
  const std::vector<float> logits = logs({0.4F, 0.3F, 0.2F, 0.1F});
  EXPECT_EQ(reachable(logits, {.top_p = 0.5F}), (std::set{0, 1}));
  EXPECT_EQ(reachable(logits, {.top_k = 2, .top_p = 0.5F}), (std::set{0}));
  EXPECT_EQ(reachable(logits, {.top_p = 0}), (std::set{0}));
}

TEST(Sampler, MinPIsAShareOfTheBest) {
  EXPECT_EQ(reachable(logs({0.1F, 0.4F, 0.2F, 0.3F}), {.min_p = 0.45F}), (std::set{1, 2, 3}));
  EXPECT_EQ(reachable(logs({0.1F, 0.4F, 0.2F, 0.3F}), {.min_p = 1}), (std::set{1}));
}

TEST(Sampler, PenalisesEachRecentTokenOnce) {
  const Rule rule{.greedy = true, .penalty = 2, .penalty_window = 3};
  EXPECT_EQ(pick({4, 1.5F}, rule, {0, 0, 0}), 0);
  EXPECT_EQ(pick({4, 2.5F}, rule, {0}), 1);
  EXPECT_EQ(pick({-1, -1.5F}, rule, {0}), 1);
  EXPECT_EQ(pick({4, 2.5F, 0}, rule, {0, 2, 2, 2}), 0);
}

TEST(Sampler, MasksThePadAndPutsTheLogitsBack) {
  std::vector<float> logits{9, 4, 3};
  const Rule rule{.greedy = true, .penalty = 2, .penalty_window = 9, .masked_id = 0};
  EXPECT_EQ(Sampler().pick(logits, rule, Ids{1, 0, 1}, 0).id, 2);
  EXPECT_EQ(logits, (std::vector<float>{9, 4, 3}));
}

TEST(Sampler, SkipsWhatIsNotFiniteAndNoticesNan) {
  std::vector<float> logits(200, -kInfinity);
  logits[3] = logits[4] = 1;
  logits[70] = kInfinity;
  EXPECT_FALSE(Sampler().pick(logits, {.greedy = true}, {}, 0).saw_nan);
  logits[130] = kNan;
  EXPECT_TRUE(Sampler().pick(logits, {.greedy = true}, {}, 0).saw_nan);
  EXPECT_EQ(reachable(logits, {}), (std::set{3, 4}));
}

TEST(Sampler, FailsWhenNothingIsFinite) {
  EXPECT_THROW(pick({kNan, kInfinity, -kInfinity}, {}), Error);
  EXPECT_THROW(pick({kNan, 1}, {.greedy = true, .masked_id = 1}), Error);
}

TEST(Candidates, ALargeVocabularyIsNeverGathered) {
  std::vector<float> rising(150000);
  std::iota(rising.begin(), rising.end(), 0.0F);
  std::vector<Candidate> best;
  select_best(rising, 50, best);
  EXPECT_LT(best.capacity(), 512U);
  EXPECT_EQ(top_ids(rising, 3), (Ids{149999, 149998, 149997}));
}

TEST(Diagnostics, DescribeTheFiniteLogitsAndCountTheRest) {
  const std::vector<float> logits{1, kNan, -2, kInfinity, 3, -kInfinity};
  const LogitRange range = measure_range(logits);
  EXPECT_EQ(range.minimum, -2);
  EXPECT_EQ(range.maximum, 3);
  EXPECT_EQ(range.nans, 1);
  EXPECT_EQ(range.infinities, 2);
  EXPECT_EQ(top_ids(logits, 9), (Ids{4, 0, 2}));
  EXPECT_NEAR(log_total(logits), std::log(std::exp(1) + std::exp(-2) + std::exp(3)), 1e-7);
}

}  // namespace
}  // namespace isotone::sampling
