// Window blocks and recurrent state, against a model whose keys and state are hashes of the tokens so far.
#include <gtest/gtest.h>

#include <algorithm>
#include <list>
#include <numeric>
#include <random>

#include "schedule/scheduler.h"

namespace isotone {
namespace {

constexpr uint64_t kSpoiled = 1;

uint64_t extend(uint64_t hash, int32_t token) { return (hash + token + 2) * 0x9E3779B97F4A7C15; }

Sequence prompt_with_snapshot(int length, int snapshot_at) {
  Sequence sequence{
      .tokens = std::vector<int32_t>(length), .first_output = length - 1, .snapshot_at = {snapshot_at}};
  std::iota(sequence.tokens.begin(), sequence.tokens.end(), 0);
  return sequence;
}

class HashModel {
 public:
  explicit HashModel(const SchedulerOptions& options)
      : shape_(options.state),
        pages_(static_cast<size_t>(options.pages) * options.blocks_per_page * kBlockPositions),
        window_(static_cast<size_t>(shape_.window_blocks) * kBlockPositions),
        slots_(shape_.slots) {}

  void copy(const Plan& plan) {
    copy(pages_, plan.copies, kBlockPositions);
    copy(window_, plan.state_copies.window_blocks, kBlockPositions);
    copy(slots_, plan.state_copies.slots, 1);
  }

  // Every part writes before any reads, as in a layer.
  void run(const Plan& plan) {
    copy(plan);
    std::vector<std::vector<uint64_t>> hashes;
    for (size_t part = 0; part < plan.parts.size(); ++part) {
      const std::vector<int32_t>& tokens = plan.parts[part].sequence->tokens;
      std::vector<uint64_t>& own = hashes.emplace_back(tokens.size());
      std::inclusive_scan(tokens.begin(), tokens.end(), own.begin(), extend, uint64_t{0});
      write(plan.sequences[part], own);
    }
    for (size_t part = 0; part < plan.parts.size(); ++part) read(plan.sequences[part], hashes[part]);
  }

  void spoil(const Plan& plan) {
    for (const StepSequence& sequence : plan.sequences) slots_.at(sequence.state) = kSpoiled;
  }

  int highest_window_block() const { return highest_window_block_; }

 private:
  static void copy(std::vector<uint64_t>& store, const std::vector<BlockCopy>& copies, size_t size) {
    for (const BlockCopy& copy : copies)
      std::copy_n(&store.at(copy.from * size), size, &store.at(copy.to * size));
  }

  static uint64_t& at(std::vector<uint64_t>& store, std::span<const int32_t> blocks, int position) {
    return store.at(static_cast<size_t>(blocks[position / kBlockPositions]) * kBlockPositions +
                    position % kBlockPositions);
  }

  void write(const StepSequence& sequence, const std::vector<uint64_t>& hashes) {
    const int end = sequence.first_position + sequence.rows;
    for (int position = sequence.first_position; position < end; ++position) {
      at(pages_, sequence.blocks, position) = hashes[position];
      if (shape_.window > 0) at(window_, sequence.window_blocks, position) = hashes[position];
    }
    for (const int32_t block : sequence.window_blocks)
      highest_window_block_ = std::max(highest_window_block_, block);
    if (shape_.slots == 0) return;
    if (sequence.first_position > 0) {
      EXPECT_EQ(slots_.at(sequence.state), hashes[sequence.first_position - 1]);
    }
    slots_.at(sequence.state) = hashes[end - 1];
  }

  void read(const StepSequence& sequence, const std::vector<uint64_t>& hashes) {
    const int end = sequence.first_position + sequence.rows;
    int wrong = 0;
    for (int position = 0; position < end; ++position) {
      const bool in_window = shape_.window > 0 && sequence.first_position - position < shape_.window;
      if (at(pages_, sequence.blocks, position) != hashes[position]) ++wrong;
      if (in_window && at(window_, sequence.window_blocks, position) != hashes[position]) ++wrong;
    }
    EXPECT_EQ(wrong, 0);
  }

  StateShape shape_;
  std::vector<uint64_t> pages_;
  std::vector<uint64_t> window_;
  std::vector<uint64_t> slots_;
  int highest_window_block_ = -1;
};

struct Rig {
  explicit Rig(const SchedulerOptions& options) : scheduler(options), model(options) {}

  // The rows that each sequence got.
  std::vector<int> step() {
    const Plan& plan = scheduler.plan();
    model.run(plan);
    std::vector<int> rows;
    for (size_t part = 0; part < plan.parts.size(); ++part) {
      rows.push_back(plan.sequences[part].rows);
      scheduler.commit(part);
    }
    return rows;
  }

  // Runs a request to its end, and returns how much of it was cached.
  int serve(Sequence sequence) {
    scheduler.add(sequence);
    while (sequence.computed < sequence.length()) step();
    scheduler.remove(sequence);
    return sequence.reused;
  }

  Scheduler scheduler;
  HashModel model;
};

const StateShape kRecurrent{.slots = 8};
const StateShape kWindow{.window = 70, .window_blocks = 32};

TEST(SequenceState, StepsAheadGetWindowBlocksButNeverRecurrentState) {
  const StateShape scarce{.window = 70, .window_blocks = 1};
  for (const auto& [shape, steps] : {std::pair(kWindow, 8), std::pair(scarce, 1), std::pair(kRecurrent, 1)}) {
    Scheduler scheduler({.pages = 40, .state = shape});
    Sequence sequence = prompt_with_snapshot(62, 0);
    scheduler.add(sequence);
    const Plan& plan = scheduler.plan();
    EXPECT_EQ(scheduler.plan_ahead(8), steps);
    EXPECT_EQ(plan.sequences[0].window_blocks.size(), shape.window == 0 ? 0U : steps == 1 ? 1U : 2U);
    scheduler.remove(sequence);
  }
}

TEST(SequenceState, APromptResumesAtTheEndOfAnotherOrAtItsSnapshot) {
  for (const StateShape& shape : {kRecurrent, kWindow}) {
    Rig rig({.pages = 40, .state = shape});
    EXPECT_EQ(rig.serve(prompt_with_snapshot(500, 200)), 0);
    EXPECT_EQ(rig.serve(prompt_with_snapshot(510, 0)), 500);
    Sequence rewritten = prompt_with_snapshot(300, 0);
    rewritten.tokens[205] = 9;
    EXPECT_EQ(rig.serve(std::move(rewritten)), 200);
    EXPECT_EQ(rig.serve(prompt_with_snapshot(150, 0)), 0);
  }
}

TEST(SequenceState, WhereOnePromptLeftAnotherTheNextResumes) {
  for (const StateShape& shape : {kRecurrent, kWindow}) {
    Rig rig({.pages = 40, .state = shape});
    for (const auto& [token, reused] : {std::pair(-1, 0), {-2, 0}, {-3, 150}}) {
      Sequence sequence = prompt_with_snapshot(500, 492);
      sequence.tokens[150] = token;
      EXPECT_EQ(rig.serve(std::move(sequence)), reused);
    }
  }
}

TEST(SequenceState, ALongConversationDoesNotPushOutItsSystemPrompt) {
  Rig rig({.pages = 40, .state = kRecurrent});
  EXPECT_EQ(rig.serve(prompt_with_snapshot(60, 50)), 0);
  for (int length = 80; length < 400; length += 20)
    EXPECT_EQ(rig.serve(prompt_with_snapshot(length, length - 5)), length - 20);
  Sequence fresh = prompt_with_snapshot(60, 0);
  fresh.tokens[52] = -1;
  EXPECT_EQ(rig.serve(std::move(fresh)), 50);
}

TEST(SequenceState, WindowLayersResumeWhereverTheirBlocksRemain) {
  Rig rig({.pages = 4, .state = kWindow});
  rig.serve(prompt_with_snapshot(120, 0));
  EXPECT_EQ(rig.serve(prompt_with_snapshot(31, 0)), 30);
}

TEST(SequenceState, ARewindRestoresTheSnapshotAndComputesTheRest) {
  Rig rig({.pages = 2, .state = kRecurrent});
  Sequence sequence = prompt_with_snapshot(100, 60);
  rig.scheduler.add(sequence);
  EXPECT_EQ(rig.step(), (std::vector{60}));
  EXPECT_EQ(rig.step(), (std::vector{40}));
  for (const auto& [position, computed] : {std::pair(70, 60), std::pair(60, 60), std::pair(59, 0)}) {
    sequence.rewind(position);
    EXPECT_EQ(sequence.computed, computed);
    sequence.tokens.push_back(7);
    EXPECT_EQ(rig.step(), (std::vector{position + 1 - computed}));
  }
}

TEST(SequenceState, ASequenceWaitsForASlot) {
  Rig rig({.pages = 8, .state = {.slots = 2}});
  std::list<Sequence> sequences;
  for (const int length : {3, 4, 5})
    rig.scheduler.add(sequences.emplace_back(prompt_with_snapshot(length, 0)));
  sequences.back().reuse_prefix = false;
  EXPECT_EQ(rig.step(), (std::vector{3, 4}));
  EXPECT_TRUE(rig.step().empty());
  rig.scheduler.remove(sequences.front());
  EXPECT_EQ(rig.step(), (std::vector{5}));
}

TEST(SequenceState, AfterAFailedStepEachSequenceTriesAlone) {
  Rig rig({.pages = 8, .state = kRecurrent});
  Sequence saved = prompt_with_snapshot(20, 15);
  Sequence unsaved = prompt_with_snapshot(10, 0);
  unsaved.tokens[0] = 9;
  rig.scheduler.add(saved);
  rig.scheduler.add(unsaved);
  EXPECT_EQ(rig.step(), (std::vector{15, 10}));
  unsaved.tokens.push_back(1);
  const Plan& plan = rig.scheduler.plan();
  rig.model.copy(plan);
  rig.model.spoil(plan);
  rig.scheduler.abandon();
  EXPECT_EQ(rig.step(), (std::vector{5}));
  saved.tokens.push_back(1);
  EXPECT_EQ(rig.step(), (std::vector{11}));
  unsaved.tokens.push_back(1);
  EXPECT_EQ(rig.step(), (std::vector{1, 1}));
}

TEST(SequenceState, WindowBlocksStayBoundedHoweverLongTheSequence) {
  Rig rig({.chunk = 100, .pages = 100, .state = {.window = 70, .window_blocks = 100}});
  Sequence sequence = prompt_with_snapshot(3000, 2992);
  rig.scheduler.add(sequence);
  while (sequence.length() < 3300) {
    rig.step();
    if (sequence.computed == sequence.length()) sequence.tokens.push_back(1);
  }
  // The window's 70 positions touch at most three blocks, and so do the snapshot's.
  EXPECT_LT(rig.model.highest_window_block(), 6);
}

// Requests arrive, continue or rewrite earlier ones, rewind, fail and leave at random.
class Crowd {
 public:
  static constexpr int kLongest = 5 * kBlockPositions;

  Crowd(const SchedulerOptions& options, uint32_t seed) : options_(options), rig_(options), random_(seed) {}

  void run() {
    for (int turn = 0; turn < 250 || !requests_.empty(); ++turn) {
      ASSERT_LT(turn, 20000);
      ASSERT_FALSE(testing::Test::HasFailure());
      if (turn < 250 && requests_.size() < 5 && below(3) == 0) arrive();
      if (options_.state.slots > 0 && below(40) == 0) {
        fail_step();
      } else {
        ASSERT_EQ(rig_.step().empty(), requests_.empty());
      }
      requests_.remove_if([&](Sequence& sequence) { return !go_on(sequence); });
    }
  }

  int reused() const { return reused_; }

 private:
  int below(size_t limit) { return static_cast<int>(random_() % limit); }

  void arrive() {
    std::vector<int32_t> tokens = requests_.empty() || below(2) == 0 ? last_ : requests_.back().tokens;
    if (tokens.size() > kLongest - 100) tokens.clear();
    if (below(2) == 0) tokens.resize(tokens.size() - below(std::min<size_t>(tokens.size(), 12) + 1));
    for (int added = 1 + below(90); added > 0; --added) tokens.push_back(below(1000));
    const int length = static_cast<int>(tokens.size());
    rig_.scheduler.add(requests_.emplace_back(Sequence{.tokens = std::move(tokens),
                                                       .first_output = length - 1,
                                                       .snapshot_at = {length / 2 - 9, length - 8}}));
  }

  void fail_step() {
    const Plan& plan = rig_.scheduler.plan();
    rig_.model.copy(plan);
    rig_.model.spoil(plan);
    rig_.scheduler.abandon();
  }

  bool go_on(Sequence& sequence) {
    if (sequence.length() >= kLongest || below(25) == 0) {
      reused_ += sequence.reused > 0 ? 1 : 0;
      last_ = sequence.tokens;
      rig_.scheduler.remove(sequence);
      return false;
    }
    if (below(30) == 0) sequence.rewind(std::max(1, sequence.length() - below(80)));
    if (sequence.computed == sequence.length()) sequence.tokens.push_back(below(1000));
    return true;
  }

  SchedulerOptions options_;
  Rig rig_;
  std::list<Sequence> requests_;
  std::vector<int32_t> last_;
  std::mt19937 random_;
  int reused_ = 0;
};

TEST(SequenceState, EverySequenceSeesItsOwnStateHoweverScarceBlocksAndSlotsAre) {
  const std::vector<SchedulerOptions> cases{
      {.pages = 40, .state = {.slots = 16}},
      {.chunk = 30, .pages = 20, .state = {.slots = 1}},
      {.chunk = 30, .max_outputs = 2, .pages = 6, .state = {.slots = 3}},
      {.pages = 40, .state = {.window = 1, .window_blocks = 40}},
      {.chunk = 40, .pages = 20, .state = {.window = 24, .window_blocks = 2}},
      {.chunk = 64, .pages = 1, .blocks_per_page = 5, .state = {.window = 65, .window_blocks = 5}},
      {.chunk = 50,
       .pages = 8,
       .blocks_per_page = 2,
       .state = {.window = 100, .window_blocks = 9, .slots = 4}}};
  for (const SchedulerOptions& options : cases) {
    SCOPED_TRACE(&options - cases.data());
    int reused = 0;
    for (uint32_t seed = 0; seed < 4; ++seed) {
      Crowd crowd(options, seed);
      crowd.run();
      reused += crowd.reused();
    }
    EXPECT_GT(reused, 0);
  }
}

}  // namespace
}  // namespace isotone
