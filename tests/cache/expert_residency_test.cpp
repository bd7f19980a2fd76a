#include "cache/expert_residency.h"

#include <gtest/gtest.h>

#include <random>
#include <set>

#include "cache/expert_traces.h"
#include "isotone/generation.h"

namespace isotone {
namespace {

using Policy = ExpertResidency::Policy;
using Admit = ExpertResidency::Admit;
using Keys = std::vector<ExpertKey>;

TEST(ExpertResidency, LruEvictsTheLongestUnusedAndPresenceIsNoUse) {
  ExpertResidency cache({{4, 10}}, 30, Policy::lru);
  Keys evicted;
  for (int expert = 0; expert < 3; ++expert) cache.insert({0, expert}, evicted);
  EXPECT_TRUE(cache.look_up({0, 0}));
  EXPECT_TRUE(cache.contains({0, 1}));
  EXPECT_FALSE(cache.look_up({0, 3}));
  cache.insert({0, 3}, evicted);
  EXPECT_EQ(evicted, (Keys{{0, 1}}));
  const ExpertCacheStats stats = cache.stats();
  EXPECT_EQ(std::tuple(stats.hits, stats.misses, stats.evictions, stats.hit_rate()),
            std::tuple(1, 1, 1, 0.5));
}

TEST(ExpertResidency, FrequencyDeclinesAnExpertUnderEveryResidentUntilTheyFade) {
  ExpertResidency cache({{2, 10}}, 10, Policy::frequency);
  Keys evicted;
  cache.advance(0, 8);
  cache.look_up({0, 0}, 8);
  cache.insert({0, 0}, evicted);
  cache.advance(0, 1);
  cache.look_up({0, 1});
  EXPECT_FALSE(cache.insert({0, 1}, evicted, Admit::if_worthy));
  cache.advance(0, 100);
  cache.advance(0, 1);
  cache.look_up({0, 1});
  EXPECT_TRUE(cache.insert({0, 1}, evicted, Admit::if_worthy));
  EXPECT_EQ(evicted, (Keys{{0, 0}}));
}

TEST(ExpertResidency, ALongStepDoesNotAgeTheLayersStillToCome) {
  ExpertResidency cache({{2, 10}, {2, 10}}, 20, Policy::frequency);
  Keys evicted;
  cache.advance(1, 512);
  cache.look_up({1, 0}, 400);
  cache.insert({1, 0}, evicted);
  cache.advance(0, 512);
  for (int expert = 0; expert < 2; ++expert) {
    cache.look_up({0, expert}, 100);
    cache.insert({0, expert}, evicted);
  }
  EXPECT_EQ(evicted, (Keys{{0, 0}}));
}

TEST(ExpertResidency, ShrinkingBelowTheProtectedEndsAndChangesNothing) {
  ExpertResidency cache({{3, 10}}, 30, Policy::lru);
  Keys evicted;
  for (int expert = 0; expert < 3; ++expert) cache.insert({0, expert}, evicted);
  cache.lease({0, 0});
  cache.set_pinned({0, 1}, true);
  EXPECT_FALSE(cache.resize(19, evicted));
  EXPECT_EQ(cache.stats().resident, 3);
  EXPECT_TRUE(cache.resize(20, evicted));
  EXPECT_EQ(evicted, (Keys{{0, 2}}));
}

TEST(ExpertResidency, InsertingAResidentAgainTakesNoMoreRoom) {
  ExpertResidency cache({{2, 10}}, 20, Policy::frequency);
  Keys evicted;
  for (int i = 0; i < 3; ++i) EXPECT_TRUE(cache.insert({0, 1}, evicted));
  EXPECT_EQ(cache.used_bytes(), 10);
  EXPECT_EQ(evicted, Keys());
}

TEST(ExpertResidency, RandomUseKeepsTheBoundAndTheProtected) {
  const std::vector<ExpertLayer> layers{{5, 3}, {4, 7}, {6, 11}};
  std::mt19937 random(1);
  for (const Policy policy : {Policy::frequency, Policy::lru}) {
    ExpertResidency cache(layers, 40, policy);
    std::set<ExpertKey> residents, pins;
    std::multiset<ExpertKey> leases;
    for (int turn = 0; turn < 3000; ++turn) {
      const auto layer = static_cast<int>(random() % 3);
      const ExpertKey key{layer, static_cast<int>(random() % layers[layer].experts)};
      Keys gone;
      const auto action = random() % 16;
      if (action < 7) {
        cache.advance(layer, 1);
        EXPECT_EQ(cache.look_up(key), residents.contains(key));
        if (cache.insert(key, gone, action < 3 ? Admit::if_worthy : Admit::always)) residents.insert(key);
      } else if (action == 7 && residents.contains(key)) {
        cache.lease(*leases.insert(key));
      } else if (action == 8 && residents.contains(key)) {
        cache.set_pinned(*pins.insert(key).first, true);
      } else if (action == 9) {
        cache.resize(static_cast<int64_t>(random() % 80), gone);
      } else if (action == 10 && turn % 8 == 0) {
        cache.clear(gone);
      } else if (leases.contains(key)) {
        cache.release(leases.extract(key).value());
      } else if (pins.erase(key) > 0) {
        cache.set_pinned(key, false);
      }
      for (const ExpertKey left : gone) {
        ASSERT_FALSE(pins.contains(left) || leases.contains(left));
        ASSERT_EQ(residents.erase(left), 1);
      }
      std::vector<int64_t> bytes(3);
      for (const ExpertKey kept : residents) bytes[kept.layer] += layers[kept.layer].expert_bytes;
      const ExpertCacheStats stats = cache.stats();
      ASSERT_EQ(cache.residents(), Keys(residents.begin(), residents.end()));
      ASSERT_EQ(stats.layer_bytes, bytes);
      ASSERT_EQ(stats.used_bytes, bytes[0] + bytes[1] + bytes[2]);
      ASSERT_LE(stats.used_bytes, stats.allowed_bytes);
      ASSERT_EQ(stats.pinned, std::ssize(pins));
      ASSERT_EQ(stats.leased, std::ssize(std::set(leases.begin(), leases.end())));
    }
  }
}

double replay(const ExpertTrace& trace, int experts, Policy policy) {
  ExpertResidency cache(std::vector<ExpertLayer>(trace.layers, {kTraceExperts, 1}), experts, policy);
  Keys evicted;
  for (const ExpertTrace::Visit& visit : trace.visits) {
    cache.advance(visit.layer, 1);
    for (const int expert : visit.experts) {
      if (!cache.look_up({visit.layer, expert}))
        cache.insert({visit.layer, expert}, evicted, Admit::if_worthy);
    }
  }
  return 100 * cache.stats().hit_rate();
}

TEST(ExpertResidency, RealTracesGiveTheKnownHitRates) {
  for (const KnownRates& known : kKnownRates) {
    const ExpertTrace trace = read_expert_trace(known.trace);
    if (trace.visits.empty()) GTEST_SKIP() << "ISOTONE_TEST_DATA has no expert-traces";
    for (size_t i = 0; i < kTraceShares.size(); ++i) {
      const double lru = replay(trace, trace.capacity(i), Policy::lru);
      const double frequency = replay(trace, trace.capacity(i), Policy::frequency);
      std::printf("%s %d%%: lru %.2f, frequency %.2f\n", known.trace, kTraceShares[i], lru, frequency);
      EXPECT_NEAR(lru, known.lru[i], kRateRounding);
      EXPECT_GE(frequency, known.frequency[i] - kRateRounding);
    }
  }
}

}  // namespace
}  // namespace isotone
