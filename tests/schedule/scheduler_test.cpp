#include "schedule/scheduler.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <list>
#include <numeric>
#include <random>

namespace isotone {
namespace {

Sequence prompt_of(int length, int first_token) {
  Sequence sequence{.tokens = std::vector<int32_t>(length), .first_output = length - 1};
  std::iota(sequence.tokens.begin(), sequence.tokens.end(), first_token);
  return sequence;
}

// The rows that each sequence got.
std::vector<int> step(Scheduler& scheduler) {
  const Plan& plan = scheduler.plan();
  std::vector<int> rows;
  for (size_t part = 0; part < plan.parts.size(); ++part) {
    rows.push_back(plan.sequences[part].rows);
    scheduler.commit(part);
  }
  return rows;
}

TEST(Scheduler, ALongPromptComesInChunksAndStallsNoDecoder) {
  Scheduler scheduler({.chunk = 8, .pages = 4});
  Sequence decoder = prompt_of(3, 0);
  Sequence reader = prompt_of(20, 100);
  scheduler.add(decoder);
  scheduler.add(reader);
  EXPECT_EQ(step(scheduler), (std::vector{3, 5}));
  decoder.tokens.push_back(9);
  EXPECT_EQ(step(scheduler), (std::vector{1, 8}));
  EXPECT_EQ(step(scheduler), (std::vector{7}));
  EXPECT_TRUE(step(scheduler).empty());
}

TEST(Scheduler, LimitsTheRowsOfLogitsInAStep) {
  Scheduler scheduler({.max_outputs = 4, .pages = 1});
  Sequence sequence = prompt_of(20, 0);
  sequence.first_output = 10;
  scheduler.add(sequence);
  EXPECT_EQ(scheduler.plan().output_rows, (std::vector{10, 11, 12, 13}));
  scheduler.commit(0);
  EXPECT_EQ(step(scheduler), (std::vector{4}));
  EXPECT_EQ(step(scheduler), (std::vector{2}));
}

TEST(Scheduler, APromptThatWantsEveryRowOfLogitsLeavesOneForEachOther) {
  Scheduler scheduler({.max_outputs = 8, .pages = 4});
  std::list<Sequence> sequences;
  for (const int length : {50, 1, 40}) {
    scheduler.add(sequences.emplace_back(prompt_of(length, 100 * length)));
    sequences.back().first_output = 0;
  }
  EXPECT_EQ(step(scheduler), (std::vector{6, 1, 1}));
}

TEST(Scheduler, APromptReusesAllButItsLastTokenEvenWithOnePage) {
  Scheduler scheduler({.pages = 1, .blocks_per_page = 2});
  for (const int expected : {0, 99}) {
    Sequence sequence = prompt_of(100, 0);
    scheduler.add(sequence);
    EXPECT_EQ(step(scheduler), (std::vector{100 - expected}));
    EXPECT_EQ(sequence.reused, expected);
    scheduler.remove(sequence);
  }
}

TEST(Scheduler, ARewoundSequenceGoesOnFromThere) {
  Scheduler scheduler({.pages = 2});
  Sequence sequence = prompt_of(100, 0);
  scheduler.add(sequence);
  step(scheduler);
  sequence.rewind(10);
  sequence.tokens.push_back(5);
  const Plan& plan = scheduler.plan();
  EXPECT_EQ(plan.sequences.at(0).first_position, 10);
  EXPECT_EQ(plan.output_rows, (std::vector{0}));
}

TEST(Scheduler, APromptTakesSmallerChunksInCompany) {
  Scheduler scheduler({.chunk = 32, .mixed_chunk = 8, .pages = 8});
  Sequence reader = prompt_of(200, 100);
  Sequence decoder = prompt_of(1, 0);
  scheduler.add(reader);
  EXPECT_EQ(step(scheduler), (std::vector{32}));
  scheduler.add(decoder);
  EXPECT_EQ(step(scheduler), (std::vector{7, 1}));
  decoder.tokens.push_back(9);
  EXPECT_EQ(step(scheduler), (std::vector{8, 1}));
  scheduler.remove(decoder);
  EXPECT_EQ(step(scheduler), (std::vector{32}));
}

TEST(Scheduler, AShortPromptOvertakesLongOnesAndTheOldestStillMoves) {
  Scheduler scheduler({.chunk = 20, .pages = 40});
  std::list<Sequence> sequences;
  for (const int length : {900, 500, 7}) scheduler.add(sequences.emplace_back(prompt_of(length, length)));
  EXPECT_EQ(step(scheduler), (std::vector{10, 3, 7}));
}

TEST(Scheduler, PromptsThatArriveTogetherComputeTheirCommonStartOnce) {
  for (const StateShape& shape : {StateShape{}, {.slots = 16}, {.window = 70, .window_blocks = 64}}) {
    Scheduler scheduler({.chunk = 128, .pages = 40, .state = shape});
    std::list<Sequence> sequences;
    for (int client = 0; client < 8; ++client) {
      Sequence& sequence = sequences.emplace_back(prompt_of(310, 0));
      if (client >= 4) sequence.tokens[300] = -client;
      scheduler.add(sequence);
    }
    int rows = 0;
    for (std::vector<int> parts; !(parts = step(scheduler)).empty();)
      rows = std::accumulate(parts.begin(), parts.end(), rows);
    EXPECT_EQ(rows, 310 + 3 * 1 + 4 * 10);
  }
}

TEST(Scheduler, AFollowerGoesOnFromWhereItsLeaderWasCancelled) {
  Scheduler scheduler({.chunk = 100, .pages = 20});
  Sequence leader = prompt_of(300, 0);
  Sequence follower = prompt_of(300, 0);
  scheduler.add(leader);
  scheduler.add(follower);
  EXPECT_EQ(step(scheduler), (std::vector{100}));
  EXPECT_EQ(scheduler.waiting(), 1);
  scheduler.remove(leader);
  EXPECT_EQ(step(scheduler), (std::vector{100}));
  EXPECT_EQ(follower.reused, 100);
}

TEST(Scheduler, SequencesBeyondTheLimitWaitTheirTurn) {
  Scheduler scheduler({.max_sequences = 2, .pages = 8});
  std::list<Sequence> sequences;
  for (const int length : {3, 4, 5}) scheduler.add(sequences.emplace_back(prompt_of(length, length)));
  EXPECT_EQ(step(scheduler), (std::vector{3, 4}));
  EXPECT_EQ(scheduler.running(), 2);
  scheduler.remove(sequences.front());
  EXPECT_EQ(step(scheduler), (std::vector{5}));
}

TEST(Scheduler, APreemptedSequenceLosesOnlyThePagesThatWereNeeded) {
  Scheduler scheduler({.pages = 5});
  Sequence older = prompt_of(64, 0);
  Sequence younger = prompt_of(250, 1000);
  scheduler.add(older);
  scheduler.add(younger);
  step(scheduler);
  older.tokens.push_back(1);
  younger.tokens.push_back(1);
  EXPECT_EQ(step(scheduler), (std::vector{1}));
  EXPECT_TRUE(step(scheduler).empty());
  EXPECT_EQ(scheduler.preemptions(), 1);
  scheduler.remove(older);
  EXPECT_EQ(step(scheduler), (std::vector{251 - 3 * kBlockPositions}));
}

TEST(Scheduler, KeepsNoMorePagesThanItMayButAlwaysTheLastSequence) {
  Scheduler scheduler({.pages = 100, .kept_pages = 3});
  for (const auto& [length, kept] : {std::pair(100, 2), {101, 3}, {500, 8}, {10, 3}}) {
    Sequence sequence = prompt_of(length, 1000 * length);
    scheduler.add(sequence);
    step(scheduler);
    scheduler.remove(sequence);
    EXPECT_EQ(scheduler.pool().kept_pages(), kept);
    EXPECT_EQ(scheduler.pool().used_pages(), 0);
  }
}

TEST(Scheduler, KeptPrefixesGiveWayToStepsAhead) {
  Scheduler scheduler({.pages = 2});
  Sequence finished = prompt_of(10, 1000);
  scheduler.add(finished);
  step(scheduler);
  scheduler.remove(finished);
  Sequence sequence = prompt_of(63, 0);
  scheduler.add(sequence);
  scheduler.plan();
  EXPECT_EQ(scheduler.plan_ahead(4), 4);
}

TEST(Snapshots, FollowTheFirstAndTheLastTwoMessages) {
  using Places = std::vector<int>;
  EXPECT_EQ(choose_snapshots(103, Places{20, 40, 60, 80, 100}), (Places{20, 80, 100}));
  EXPECT_EQ(choose_snapshots(1003, Places{20, 1000}), (Places{20, 936, 1000}));
  EXPECT_EQ(choose_snapshots(100, Places{20, 100}), (Places{20, 92}));
  EXPECT_EQ(choose_snapshots(100, {}), (Places{92}));
  EXPECT_EQ(choose_snapshots(5, {}), Places());
}

// A cache that stores tokens for keys, under requests that arrive, share prefixes and leave at random.
class Simulation {
 public:
  Simulation(const SchedulerOptions& options, uint32_t seed)
      : options_(options), scheduler_(options), cache_(capacity(), -1), random_(seed) {}

  void run() {
    for (int turn = 0; turn < 300 || !requests_.empty(); ++turn) {
      ASSERT_LT(turn, 20000);
      if (turn < 300 && requests_.size() < 6 && random_() % 3 == 0) arrive();
      const Plan& plan = scheduler_.plan();
      ASSERT_EQ(plan.parts.empty(), requests_.empty());
      ASSERT_LE(plan.tokens.size(), options_.max_rows());
      ASSERT_LE(plan.output_rows.size(), options_.max_outputs);
      write(plan);
      for (size_t part = 0; part < plan.parts.size(); ++part) ASSERT_NO_FATAL_FAILURE(check(plan, part));
      requests_.remove_if([&](Sequence& sequence) {
        const bool leaves = sequence.length() >= capacity() || random_() % 60 == 0;
        if (leaves) reused_ += sequence.reused > 0 ? 1 : 0;
        if (leaves) scheduler_.remove(sequence);
        return leaves;
      });
    }
    EXPECT_GT(reused_, 0);
  }

 private:
  int capacity() const { return options_.pages * options_.blocks_per_page * kBlockPositions; }

  int32_t& slot(const StepSequence& sequence, int position) {
    return cache_.at(sequence.blocks[position / kBlockPositions] * kBlockPositions +
                     position % kBlockPositions);
  }

  void arrive() {
    Sequence& sequence = requests_.emplace_back(prompt_of(1 + static_cast<int>(random_() % 140), 0));
    sequence.tokens[random_() % sequence.tokens.size()] = static_cast<int32_t>(random_() % 1000);
    scheduler_.add(sequence);
  }

  void write(const Plan& plan) {
    for (const BlockCopy& copy : plan.copies) {
      std::copy_n(&cache_.at(copy.from * kBlockPositions), kBlockPositions,
                  &cache_.at(copy.to * kBlockPositions));
    }
    for (const StepSequence& sequence : plan.sequences) {
      for (int row = 0; row < sequence.rows; ++row) {
        slot(sequence, sequence.first_position + row) = plan.tokens[sequence.first_row + row];
      }
    }
  }

  void check(const Plan& plan, size_t part) {
    Sequence& sequence = *plan.parts[part].sequence;
    scheduler_.commit(part);
    int position = 0;
    while (position < sequence.computed &&
           slot(plan.sequences[part], position) == sequence.tokens[position]) {
      ++position;
    }
    ASSERT_EQ(position, sequence.computed);
    ASSERT_EQ(plan.parts[part].outputs, sequence.computed == sequence.length() ? 1 : 0);
    if (plan.parts[part].outputs == 1) sequence.tokens.push_back(static_cast<int32_t>(random_() % 1000));
  }

  SchedulerOptions options_;
  Scheduler scheduler_;
  std::vector<int32_t> cache_;
  std::list<Sequence> requests_;
  std::mt19937 random_;
  int reused_ = 0;
};

TEST(Scheduler, EverySequenceSeesExactlyItsOwnTokensHoweverScarcePagesAre) {
  for (uint32_t seed = 0; seed < 4; ++seed) {
    Simulation({.chunk = 512, .pages = 3}, seed).run();
    Simulation({.chunk = 17, .max_outputs = 2, .pages = 8}, seed).run();
    Simulation({.chunk = 50, .pages = 3, .blocks_per_page = 2}, seed).run();
    Simulation({.chunk = 50, .pages = 1, .blocks_per_page = 3}, seed).run();
  }
}

}  // namespace
}  // namespace isotone
