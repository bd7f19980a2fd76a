// The engine's side of running ahead, over a stand-in for the GPU, so that it is tested on any machine.
#include <gtest/gtest.h>

#include <utility>

#include "backend/programs.h"
#include "backend/reference/reference.h"
#include "engine/engine.h"

namespace isotone::testing {
namespace {

// Runs every queued step at once, on the reference backend and the host's sampler.
class StandIn final : public GpuExecutor {
 public:
  explicit StandIn(const Program& program) : inner_(make_reference_executor(program, {})) {}

  void submit(const Step& step, std::span<const Draw> draws, int steps) override {
    const Draw& draw = draws[0];
    Tokens history(draw.history.begin(), draw.history.end());
    StepSequence sequence = step.sequences[0];
    const Tokens first_row{0};
    Logits logits(kVocabulary);
    queue_.clear();
    collected_ = 0;
    for (int ahead = 0; ahead < steps; ++ahead) {
      ASSERT_GE(std::ssize(sequence.blocks) * kBlockPositions, sequence.first_position + sequence.rows);
      run(ahead == 0 ? step : Step{std::span(history).last(1), {&sequence, 1}, first_row}, logits, nullptr);
      history.push_back(sampler_.pick(logits, draw.rule, history, draw.n + ahead).id);
      queue_.push_back({.id = history.back()});
      sequence.first_position += std::exchange(sequence.rows, 1);
    }
  }
  std::span<const Drawn> collect() override { return {&queue_.at(collected_++), 1}; }

  void run(const Step& step, std::span<float> result, std::vector<KernelTiming>* timings) override {
    inner_->run(step, result, timings);
  }
  void copy_block(int32_t from, int32_t to) override { inner_->copy_block(from, to); }
  std::string kernel_set() const override { return "stand-in"; }
  std::vector<KernelInfo> kernels() const override { return {}; }
  int steps_ahead() const override { return 4; }
  GpuStatistics statistics() const override { return {}; }

 private:
  std::unique_ptr<Executor> inner_;
  sampling::Sampler sampler_;
  std::vector<Drawn> queue_;
  size_t collected_ = 0;
};

// With no steps ahead the engine takes the stand-in for any other backend.
Runtime runtime_of(int steps_ahead) {
  RandomProgram build(1);
  auto executor = std::make_unique<StandIn>(build.finish(build.add(
      Matmul{.input = build.attention(1, {1, 8}, 0), .weight = build.weight(DType::f32, kVocabulary, 8)})));
  Runtime runtime;
  runtime.gpu = steps_ahead > 0 ? executor.get() : nullptr;
  runtime.executor = std::move(executor);
  runtime.steps_ahead = steps_ahead;
  runtime.schedule.pages = 2;
  runtime.token_limit = kVocabulary;
  runtime.info = {.context = 2 * kBlockPositions, .vocabulary = kVocabulary};
  return runtime;
}

const Tokens kShortPrompt = random_tokens(58, 1);

Tokens reply_of(Engine& engine, int max_tokens, const Tokens& stop_ids, int* batched_steps = nullptr) {
  Tokens ids;
  const TokenRequest request{.max_tokens = max_tokens,
                             .rule = {.penalty = 1.5F, .penalty_window = 6, .seed = 3},
                             .stop_ids = stop_ids};
  const Engine::Outcome outcome = engine.generate(kShortPrompt, request, [&](std::span<NewToken> tokens) {
    for (const NewToken& token : tokens) ids.push_back(token.id);
    return true;
  });
  if (batched_steps != nullptr) *batched_steps = outcome.gpu.value_or(GpuStats()).batched_steps;
  return ids;
}

TEST(RunAhead, GivesTheSameTokensAcrossAPageAndUpToAFullContext) {
  Engine plain(runtime_of(0));
  const Tokens expected = reply_of(plain, 1000, {});
  ASSERT_EQ(expected.size(), 70U);
  for (const int steps : {1, 4, 9, 256}) {
    Engine engine(runtime_of(steps));
    int batched_steps = 0;
    EXPECT_EQ(reply_of(engine, 1000, {}, &batched_steps), expected) << steps;
    EXPECT_EQ(batched_steps, steps > 1 ? 70 : 0) << steps;
  }
}

TEST(RunAhead, DiscardsWhatFollowsAStopInAnySlot) {
  Engine plain(runtime_of(0));
  Engine ahead(runtime_of(4));
  for (const int32_t stop : reply_of(plain, 9, {})) {
    const Tokens reply = reply_of(ahead, 20, {stop});
    EXPECT_EQ(reply, reply_of(plain, 20, {stop}));
    Tokens longer = kShortPrompt;
    longer.insert(longer.end(), reply.begin(), reply.end());
    longer.insert(longer.end(), {7, 8});
    EXPECT_TRUE(same_bits(ahead.logits(longer, longer.size() - 1), plain.logits(longer, longer.size() - 1)));
  }
}

}  // namespace
}  // namespace isotone::testing
