// The parts that choose drafts, on texts and times that are made up.
#include <gtest/gtest.h>

#include <random>

#include "engine/draft/lengths.h"
#include "engine/draft/odds.h"
#include "engine/draft/step_costs.h"

namespace isotone {
namespace {

using Ids = std::vector<int32_t>;

TEST(SuffixIndex, FindsWhatASearchOfEveryPlaceFinds) {
  std::mt19937 random(1);
  Ids text;
  SuffixIndex index;
  while (text.size() < 1300) {
    if (text.size() > 100 && random() % 20 == 0) {
      const size_t from = random() % (text.size() - 90);
      for (size_t i = 0, count = random() % 90; i < count; ++i) text.push_back(text[from + i]);
    }
    text.push_back(static_cast<int32_t>(random() % 200));
    if (random() % 2 == 0) text.pop_back();
    index.extend(text);
    int longest = 0;
    Ids followers;
    for (int place = 1; place < std::ssize(text); ++place) {
      int length = 0;
      while (length < std::min(place, SuffixIndex::kLongest) &&
             text[place - 1 - length] == text.end()[-1 - length])
        ++length;
      if (length > longest) followers.clear();
      if (length >= std::max(longest, 1)) followers.push_back(text[place]);
      longest = std::max(longest, length);
    }
    const Continuation found = index.find(text);
    ASSERT_EQ(found.length, longest);
    ASSERT_EQ(found.votes, std::count(followers.begin(), followers.end(), found.id));
    ASSERT_EQ(found.votes + found.rivals, std::ssize(followers));
  }
}

TEST(SuffixIndex, FindsALongMatchBehindManyShortOnes) {
  Ids text{1, 2, 3, 4, 5, 6, 7, 8, 99};
  for (int i = 0; i < 5000; ++i) text.insert(text.end(), {100 + i, 7, 8});
  text.insert(text.end(), {1, 2, 3, 4, 5, 6, 7, 8});
  SuffixIndex index;
  index.extend(text);
  EXPECT_EQ(index.find(text).id, 99);
}

TEST(Odds, ASequenceLearnsItsOwnLuck) {
  Odds odds;
  const GuessKind kind = GuessKind::of_match({.id = 1, .length = 3, .votes = 1});
  Leaning lucky{}, unlucky{};
  for (int i = 0; i < 100; ++i) {
    odds.learn(kind, true, lucky);
    odds.learn(kind, false, unlucky);
  }
  EXPECT_GT(odds.chance(kind, lucky), 0.85);
  EXPECT_LT(odds.chance(kind, unlucky), 0.15);
}

// The rows that each of so many sequences gets, when all its guesses have one chance.
int length_for(StepCosts& costs, int sequences, float chance) {
  std::vector<Offer> offers(sequences, {.chances = std::vector(16, chance)});
  choose_lengths(offers, costs.relative(sequences), 0);
  return offers.back().length;
}

TEST(DraftLength, FallsWithTheChanceAndWithTheLoad) {
  StepCosts costs(0.25);
  EXPECT_EQ(length_for(costs, 1, 0.99F), 16);
  EXPECT_EQ(length_for(costs, 1, 0.6F),
            2);  // 1.96 tokens in 1.5 steps; 1.6 in 1.25 and 2.18 in 1.75 are less
  EXPECT_EQ(length_for(costs, 1, 0.2F), 0);
  EXPECT_EQ(length_for(costs, 16, 0.6F), 0);
}

TEST(DraftLength, RowsGoToTheSequenceWhoseGuessesAreBest) {
  std::vector<Offer> offers{{.chances = {0.3F, 0.9F}}, {.chances = {0.9F, 0.9F, 0.9F}}};
  choose_lengths(offers, std::vector{1.0, 1.0, 1.0}, 0);
  EXPECT_EQ(offers[0].length, 0);
  EXPECT_EQ(offers[1].length, 2);
}

TEST(DraftLength, ALongPromptIsReadOnlyForAReplyThatCanRepayIt) {
  EXPECT_TRUE(reading_pays(1, 1, 1000));
  EXPECT_FALSE(reading_pays(20, 1, 1000));
  EXPECT_TRUE(reading_pays(20, 200, 1000));
  EXPECT_FALSE(reading_pays(20, 200, 210));
}

TEST(StepCosts, AreLearnedThoughTheMachineSlowsAndStalls) {
  for (const double row_cost : {0.02, 0.9}) {
    StepCosts costs(0.25);
    std::mt19937 random(1);
    for (int step = 0; step < 300; ++step) {
      const int drafted = costs.wants_plain(1) ? 0 : static_cast<int>(random() % 5);
      costs.record(1, drafted, (1 + row_cost * drafted) * (10 + step / 10.0) * (random() % 10 == 0 ? 5 : 1));
    }
    EXPECT_NEAR(costs.relative(1)[4], 1 + 4 * row_cost, 0.15);
    EXPECT_EQ(length_for(costs, 1, 0.6F) > 0, row_cost < 0.5);
  }
}

TEST(StepCosts, ForgetAPriceThatIsNeverPaid) {
  StepCosts costs(0.25);
  for (int step = 0; step < 10; ++step) costs.record(1, step % 2, step % 2 == 0 ? 1 : 9);
  EXPECT_EQ(length_for(costs, 1, 0.6F), 0);
  for (int step = 0; step < 600; ++step) costs.record(1, 0, 1);
  EXPECT_EQ(length_for(costs, 1, 0.6F), 2);
}

}  // namespace
}  // namespace isotone
