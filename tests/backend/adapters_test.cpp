// Low-rank corrections, which may differ for each sequence of a step.
#include "backend/cpu/cpu.h"
#include "backend/programs.h"
#include "backend/reference/reference.h"
#include "backend/targets.h"

namespace isotone::testing {
namespace {

using Stack = std::vector<WeightedAdapter>;

Logits run_with(Executor& executor, const Program& program, const Tokens& tokens, const Stack& stack) {
  return run_batch(executor, program, {tokens}, 512, {stack})[0];
}

TEST(Adapters, AStackIsTheSumOfItsProductsMergedIntoTheWeight) {
  RandomProgram build(3);
  const WeightId weight = build.weight(DType::f32, 40, 24);
  const Program program = build.finish(build.add(Matmul{.input = build.input(24), .weight = weight}));
  const Stack stack{{random_adapter(program, 3, 9), 1}, {random_adapter(program, 5, 9), -0.5F}};
  std::vector<float> values = program.weights[weight].matrix.read_floats(0, 40);
  for (const auto& [adapter, share] : stack) {
    const LowRank& low = adapter->weights[weight];
    for (int i = 0; i < 40 * 24; ++i) {
      for (int r = 0; r < low.rank; ++r)
        values[i] += share * low.scale * low.up[i / 24 * low.rank + r] * low.down[r * 24 + i % 24];
    }
  }
  Program merged = program;
  merged.weights[weight].matrix = Matrix::from_floats(40, 24, values);
  const Tokens tokens = random_tokens(4, 3);
  const Logits found = run_with(*make_reference_executor(program, {}), program, tokens, stack);
  EXPECT_LT(relative_error(found, run_reference(merged, tokens), tokens.size()), 1e-6);
  EXPECT_GT(relative_error(found, run_reference(program, tokens), tokens.size()), 0.05);
}

TEST_P(BackendTest, AdaptersMatchTheReference) {
  for (const DType type : {DType::f32, DType::bf16, DType::q4_k}) {
    const Program program = random_decoder(type, 2);
    const Stack stack{{random_adapter(program, 6, 9), 1}, {random_adapter(program, 17, 3), 0.25F}};
    const Tokens tokens = random_tokens(14, 2);
    const ExecutorOptions options{.kv_type = DType::f32, .f32_activations = type == DType::f32};
    const Logits expected = run_with(*make_reference_executor(program, options), program, tokens, stack);
    const auto executor = compile(program, options);
    EXPECT_LT(relative_error(run_with(*executor, program, tokens, stack), expected, tokens.size()),
              type == DType::f32 ? 1e-4 : 0.06)
        << info(type).name;
    EXPECT_GT(relative_error(run_alone(*executor, program, tokens), expected, tokens.size()), 0.3);
  }
}

TEST_P(BackendTest, EachSequenceOfABatchGetsTheBitsOfItsOwnAdapters) {
  const Program program = random_decoder(DType::q4_0, 4);
  const auto small = random_adapter(program, 4, 2);
  const std::vector<Stack> stacks{{{small, 1}}, {}, {{random_adapter(program, 9, 9), 1}, {small, -1}}};
  const std::vector<Tokens> batch{random_tokens(3, 1), random_tokens(6, 2), random_tokens(13, 3)};
  std::vector<Logits> alone;
  for (size_t i = 0; i < batch.size(); ++i)
    alone.push_back(run_with(*compile(program), program, batch[i], stacks[i]));
  for (const auto& [threads, chunk] : {std::pair(2, 1), std::pair(3, 512)}) {
    const std::vector<Logits> together =
        run_batch(*compile(program, {.threads = threads}), program, batch, chunk, stacks);
    for (size_t i = 0; i < batch.size(); ++i)
      EXPECT_TRUE(same_bits(together[i], alone[i])) << i << ", " << chunk;
  }
  if (GetParam().is_gpu) return;
  const auto portable = make_cpu_executor(program, {.kernel_set = "portable"});
  EXPECT_TRUE(same_bits(run_with(*portable, program, batch[2], stacks[2]), alone[2]));
}

TEST_P(BackendTest, AnAdapterThatReplacesADeadOneIsNotTakenForIt) {
  const Program program = random_decoder(DType::q8_0, 5);
  const Tokens tokens = random_tokens(2, 5);
  const auto executor = compile(program);
  for (const int rank : {2, 3, 4}) {
    const Stack stack{{random_adapter(program, rank, 9), 1}};
    EXPECT_TRUE(same_bits(run_with(*executor, program, tokens, stack),
                          run_with(*compile(program), program, tokens, stack)));
  }
}

}  // namespace
}  // namespace isotone::testing
