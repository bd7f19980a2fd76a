// Experts, recurrences and the variants of attention: against the reference backend, and the same
// bits however they are run.
#include <gtest/gtest.h>

#include <array>
#include <cmath>

#include "backend/cpu/cpu.h"
#include "backend/programs.h"
#include "backend/reference/reference.h"
#include "backend/targets.h"

namespace isotone::testing {
namespace {

struct Check {
  int tokens = 20;
  double error = 2e-5;
  bool exact = true;    // f32 activations
  bool chunked = true;  // the sequence may be cut into steps
};

ExecutorOptions options_for(const std::string& set, int threads, bool exact = true) {
  return {.threads = threads,
          .max_rows = 640,
          .kv_type = DType::f32,
          .f32_activations = exact,
          .kernel_set = set,
          .window_blocks = 64,
          .state_slots = 3};
}

// The target is close to the reference, and gives the same bits in every way of running. On the CPU those are
// the bits of the fastest kernel set.
void check(const Target& target, const Program& program, const Check& how = {}) {
  const Tokens tokens = random_tokens(how.tokens, 1);
  const int whole = how.tokens;
  const std::string first_set = target.is_gpu ? target.kernel_set : usable_cpu_kernel_sets()[0];
  const Logits plain =
      run_alone(*target.make(program, options_for(first_set, 1, how.exact)), program, tokens, whole);
  if (target.kernel_set == first_set) {
    const Logits expected =
        run_alone(*make_reference_executor(program, options_for("", 1)), program, tokens, whole);
    EXPECT_LT(relative_error(plain, expected, tokens.size()), how.error);
  }
  for (const auto& [threads, chunk] : {std::pair(1, 7), std::pair(2, 1), std::pair(5, whole)}) {
    if (target.kernel_set == "portable" && threads != 5) continue;
    const auto executor = target.make(program, options_for(target.kernel_set, threads, how.exact));
    const std::vector<Tokens> batch{random_tokens(5, 2), tokens, random_tokens(2, 3)};
    // The second run finds the first one's state and blocks in its place.
    run_batch(*executor, program, {batch[0], batch[0]}, whole);
    EXPECT_TRUE(same_bits(run_batch(*executor, program, batch, how.chunked ? chunk : whole)[1], plain))
        << threads << " threads";
  }
}

// The target's executor, and the reference's.
std::array<std::unique_ptr<Executor>, 2> both_executors(const Target& target, const Program& program,
                                                        ExecutorOptions options = {}) {
  options.kernel_set = target.kernel_set;
  return {target.make(program, options), make_reference_executor(program, options)};
}

Program mixture(DType gate_type, DType up_type, Experts op, bool biased) {
  constexpr int kExperts = 5;
  const int width = info(gate_type).block_values == 256 ? 256 : is_quantised(gate_type) ? 96 : 50;
  RandomProgram build(1);
  op.input = build.input(width);
  op.router_logits = build.input(kExperts);
  for (int i = 0; i < kExperts; ++i) {
    Expert expert{.gate = build.weight(gate_type, width, width),
                  .up = build.weight(up_type, width, width),
                  .down = build.weight(up_type, 70, width)};
    if (biased) {
      expert.gate_bias = build.vector(width, 0);
      expert.up_bias = build.vector(width, 0);
      expert.down_bias = build.vector(70, 0);
    }
    op.experts.push_back(expert);
  }
  if (biased) {
    op.routing.selection_bias = build.vector(kExperts, 0);
    op.routing.expert_scales = build.vector(kExperts, 1);
  }
  return build.finish(build.add(Matmul{.input = build.add(op), .weight = build.weight(DType::f32, 9, 70)}));
}

TEST_P(BackendTest, ExpertsMatchTheReferenceWithEveryKindOfRoutingAndGate) {
  check(GetParam(), mixture(DType::f32, DType::f16, {.routing = {.active = 2}}, false), {.tokens = 40});
  check(GetParam(), mixture(DType::f32, DType::f32, {.routing = {.active = 5, .normalise = false}}, false),
        {.tokens = 270});
  const Routing biased{.active = 3, .scoring = Routing::Scoring::sigmoid, .epsilon = 0.01F, .scale = 2};
  check(GetParam(), mixture(DType::mxfp4, DType::mxfp4,
                            {.routing = biased, .clamped = ClampedGate{.limit = 1, .slope = 1.7F}}, true));
}

TEST_P(BackendTest, ExpertsTakeQuantisedActivations) {
  const Experts op{.routing = {.active = 2}, .activation = Activation::gelu_tanh};
  check(GetParam(), mixture(DType::q4_k, DType::q6_k, op, false),
        {.tokens = 30, .error = 4e-2, .exact = false});
  check(GetParam(), mixture(DType::mxfp4, DType::mxfp4, op, true),
        {.tokens = 30, .error = 4e-2, .exact = false});
}

TEST_P(BackendTest, ExpertsAreCountedAndTiesGoToTheLowerIndex) {
  Program program = mixture(DType::f32, DType::f32, {.routing = {.active = 2}}, false);
  const std::vector<float> logits{0, 1, 3, 1, -2, 9, 8, 0, 0, 0};
  program.weights[std::get<Embed>(program.operations[1].action).table].matrix =
      Matrix::from_floats(2, 5, logits);
  for (const auto& executor : both_executors(GetParam(), program)) {
    run_alone(*executor, program, {0, 0, 1}, 2);
    EXPECT_EQ(executor->expert_counts(), (std::vector<std::vector<int64_t>>{{1, 3, 2, 0, 0}}));
  }
}

Program recurrent(int taps, DeltaNet op) {
  RandomProgram build(2);
  const int width = 2 * op.key_heads * op.key_dim + op.value_heads * op.value_dim;
  op.input = build.add(Convolve{.input = build.input(width),
                                .taps = build.weight(DType::f32, taps, width),
                                .bias = build.vector(width, 0),
                                .activation = Activation::silu});
  op.decay_input = build.input(op.value_heads, 3);
  op.write_input = build.input(op.value_heads);
  op.decay_rates = build.vector(op.value_heads, -0.6F);
  op.decay_bias = build.vector(op.value_heads, -1);
  return build.finish(build.add(
      Matmul{.input = build.add(op), .weight = build.weight(DType::f32, 30, op.value_heads * op.value_dim)}));
}

TEST_P(BackendTest, RecurrenceMatchesTheReferenceAndCarriesItsStateBetweenSteps) {
  check(GetParam(), recurrent(4, {.key_heads = 2, .key_dim = 32, .value_heads = 4, .value_dim = 80}));
  check(GetParam(), recurrent(1, {.key_heads = 2,
                                  .key_dim = 7,
                                  .value_heads = 4,
                                  .value_dim = 5,
                                  .sharing = DeltaNet::Sharing::tiled}));
}

TEST_P(BackendTest, ASavedStateContinuesWithTheSameBits) {
  const Program program = recurrent(3, {.key_heads = 1, .key_dim = 8, .value_heads = 1, .value_dim = 8});
  const Tokens tokens = random_tokens(9, 1);
  for (const auto& executor : both_executors(GetParam(), program, {.state_slots = 3})) {
    const Logits plain = run_alone(*executor, program, tokens);
    run_alone(*executor, program, Tokens(tokens.begin(), tokens.end() - 1));
    executor->copy_state(0, 2);
    run_alone(*executor, program, {1, 2, 3});
    const Tokens first{0};
    const StepSequence rest{.rows = 1, .first_position = 8, .blocks = first, .state = 2};
    Logits last(30);
    executor->run({std::span(tokens).last(1), {&rest, 1}, first}, last, nullptr);
    EXPECT_TRUE(same_bits(last, Logits(plain.end() - 30, plain.end())));
  }
}

Program attention_with(int heads, int window, Attention variant, bool sinks = false) {
  RandomProgram build(3);
  const WeightId sink_scores = sinks ? build.vector(heads, 2) : kNone;
  const ValueId mixed = build.attention(heads, {.kv_heads = 1, .head_dim = 16, .window = window}, window);
  auto& op = std::get<Attention>(build.program().operations.back().action);
  op.causal = variant.causal;
  op.soft_cap = variant.soft_cap;
  op.sinks = sink_scores;
  return build.finish(
      build.add(Add{.left = mixed, .right = build.attention(heads, {.kv_heads = heads, .head_dim = 16}, 3)}));
}

TEST_P(BackendTest, AttentionTakesSoftCapsSinksAndTheWindowPool) {
  check(GetParam(), attention_with(3, 0, {.soft_cap = 1.5F}), {.tokens = 70});
  check(GetParam(), attention_with(3, 10, {}, true), {.tokens = 140});
}

TEST_P(BackendTest, AttentionCanLookBothWays) {
  check(GetParam(), attention_with(2, 0, {.causal = false}), {.tokens = 130, .chunked = false});
  check(GetParam(), attention_with(1, 40, {.causal = false}), {.tokens = 530, .chunked = false});
}

TEST_P(BackendTest, RowsAreScaledCappedCastSlicedAndGatedWholeAndInRuns) {
  RandomProgram build(4);
  ValueId value = build.add(Cast{.input = build.input(90, 4), .type = DType::bf16});
  value = build.add(Scale{.input = value, .factor = 3, .soft_cap = 10});
  value = build.add(Slice{.input = value, .first = 4, .width = 25, .period = 30});
  value = build.add(Activate{.activation = Activation::sigmoid, .input = build.input(1), .factor = value});
  value = build.add(Activate{.activation = Activation::sigmoid, .input = build.input(3), .factor = value});
  value = build.add(
      Activate{.activation = Activation::tanh, .input = build.add(Scale{.input = value, .factor = 0.3F})});
  check(GetParam(), build.finish(build.add(Slice{.input = value, .first = 1, .width = 70})));
}

TEST_P(BackendTest, RowsEmbedTheirSegment) {
  RandomProgram build(5);
  const std::vector<float> table{1, 2};
  const Program program = build.finish(build.add(
      Embed{.table = build.program().add_weight("segments", Role::position, Matrix::from_floats(2, 1, table)),
            .index = Embed::Index::segment}));
  const Tokens rows{0, 1, 2};
  const StepSequence sequence{.rows = 3, .blocks = rows};
  for (const auto& executor : both_executors(GetParam(), program)) {
    Logits found(3);
    executor->run({rows, {&sequence, 1}, rows, Tokens{0, 1, 1}}, found, nullptr);
    EXPECT_EQ(found, (Logits{1, 2, 2}));
  }
}

TEST_P(BackendTest, ProductsMayEachChooseTheirPrecisionAndKernelSet) {
  RandomProgram build(6);
  const ValueId product =
      build.add(Matmul{.input = build.input(64), .weight = build.weight(DType::q4_0, 32, 64)});
  build.program().operations.back().f32_activations = true;
  const std::string slowest = GetParam().is_gpu ? "ampere" : "portable";
  build.program().operations.back().kernel_set = slowest;
  const Program program = build.finish(product);
  check(GetParam(), program, {.exact = false});
  EXPECT_TRUE(compile(program)->kernels()[1].name.ends_with("q4_0 with f32 activations on " + slowest));
}

}  // namespace
}  // namespace isotone::testing
