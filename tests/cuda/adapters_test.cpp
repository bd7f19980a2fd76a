// Adapters beside each of the GPU's product kernels, in graphs and ahead of the host. tests/backend checks
// their arithmetic.
#include <algorithm>

#include "backend/programs.h"
#include "backend/reference/reference.h"
#include "cuda/gpu_test.h"

namespace isotone::testing {
namespace {

using Stack = std::vector<WeightedAdapter>;

// A gated block under a layer norm, a router under an RMS norm, and a product of an odd width.
Program varied_products(DType type) {
  constexpr int kWidth = 544;
  constexpr int kHidden = 1056;
  RandomProgram build(1);
  const auto project = [&](ValueId input, DType own, int rows) {
    return build.add(
        Matmul{.input = input, .weight = build.weight(own, rows, build.program().values[input].width)});
  };
  ValueId state = build.input(kWidth);
  const ValueId centred = build.add(Norm{.kind = Norm::Kind::layer,
                                         .input = state,
                                         .scale = build.vector(kWidth, 1),
                                         .bias = build.vector(kWidth, 0),
                                         .epsilon = 1e-5F});
  const ValueId gated = build.add(Activate{.activation = Activation::gelu_tanh,
                                           .input = project(centred, type, kHidden),
                                           .factor = project(centred, type, kHidden)});
  state = build.add(Add{.left = state, .right = project(gated, type, kWidth)});
  Experts experts{
      .input = build.add(Norm{.input = state, .scale = build.vector(kWidth, 1), .epsilon = 1e-5F}),
      .routing = {.active = 2}};
  experts.router_logits = project(experts.input, DType::f32, 2);
  build.program().weights.back().role = Role::router;
  for (int i = 0; i < 2; ++i) {
    experts.experts.push_back({.gate = build.weight(type, 32, kWidth),
                               .up = build.weight(type, 32, kWidth),
                               .down = build.weight(type, kWidth, 32)});
  }
  return build.finish(project(project(build.add(experts), type, 37), DType::f16, kVocabulary));
}

TEST_P(GpuTest, AdaptersGiveTheSameBitsBesideEveryProductKernel) {
  for (const DType type : {DType::q8_0, DType::f32}) {
    SCOPED_TRACE(info(type).name);
    const Program program = varied_products(type);
    const auto executor = compile(program, {.keep_f32_matrices = true}, {.max_rows = 2048, .state_slots = 2});
    const Stack stack{{random_adapter(program, 20, 9), 0.2F}, {random_adapter(program, 3, 2), -0.3F}};
    const Tokens tokens = random_tokens(1100, 1);
    const Logits whole = run_batch(*executor, program, {tokens}, 1100, {stack})[0];
    const Tokens few(tokens.begin(), tokens.begin() + 4);
    const Logits expected = run_batch(*make_reference_executor(program, {}), program, {few}, 4, {stack})[0];
    EXPECT_LT(relative_error(Logits(whole.begin(), whole.begin() + std::ssize(expected)), expected, 4), 5e-3);
    for (const int chunk : {1, 2, 4, 50, 600}) {
      const Tokens part(tokens.begin(), tokens.begin() + std::min(3 * chunk + 1, 1100));
      const std::vector<Logits> mixed = run_batch(*executor, program, {part, part}, chunk, {{}, stack});
      EXPECT_TRUE(same_bits(mixed[0], run_alone(*executor, program, part))) << chunk;
      EXPECT_TRUE(same_bits(mixed[1], Logits(whole.begin(), whole.begin() + std::ssize(mixed[1])))) << chunk;
    }
  }
}

TEST_P(GpuTest, AnAdapterRunsAheadInGraphsAndIsFreedOnceItHasDied) {
  constexpr int kSteps = 8;
  const Program program = random_decoder(DType::q4_0, 2);
  const auto executor = compile(program, {.ring_steps = kSteps});
  const auto greedy = [&](const Stack& stack) {
    Tokens tokens{3};
    const Tokens zero{0};
    const StepSequence sequence{.rows = 1, .blocks = zero, .adapters = stack};
    const Draw draw{.rule = {.greedy = true}};
    executor->submit({tokens, {&sequence, 1}, zero}, {&draw, 1}, kSteps);
    for (int step = 0; step < kSteps; ++step) tokens.push_back(executor->collect()[0].id);
    const Logits logits = run_batch(*compile(program), program, {tokens}, 512, {stack})[0];
    for (int step = 0; step < kSteps; ++step) {
      const auto row = logits.begin() + step * kVocabulary;
      EXPECT_EQ(tokens[step + 1], std::max_element(row, row + kVocabulary) - row) << step;
    }
    return tokens;
  };
  const Tokens plain = greedy({});
  // The second has the first's shape of step, and so its graph.
  for (const int rank : {5, 6}) EXPECT_NE(greedy({{random_adapter(program, rank, 9), 3}}), plain);
  const GpuStatistics before = executor->statistics();
  EXPECT_EQ(greedy({}), plain);
  EXPECT_LT(executor->statistics().memory_bytes, before.memory_bytes);
  EXPECT_LT(executor->statistics().submissions - before.submissions, 4 * kSteps);
}

}  // namespace
}  // namespace isotone::testing
