// What only the GPU's executor does. tests/backend checks each operation and format.
#include <gmock/gmock.h>

#include <cmath>
#include <limits>
#include <numeric>

#include "backend/programs.h"
#include "cuda/gpu_test.h"
#include "isotone/error.h"
#include "sampling/diagnostics.h"
#include "sampling/sampler.h"

namespace isotone::testing {
namespace {

INSTANTIATE_TEST_SUITE_P(KernelSets, GpuTest, ::testing::ValuesIn(known_cuda_kernel_sets()),
                         [](const auto& instance) { return instance.param; });

constexpr float kInfinity = std::numeric_limits<float>::infinity();

// A matrix of many rows, from few random ones.
WeightId tall_weight(RandomProgram& build, DType type, int rows, int columns) {
  constexpr int kDistinct = 37;
  std::vector<std::byte> scratch;
  const Matrix few = build.matrix(type, kDistinct, columns, 1 / std::sqrt(static_cast<float>(columns)));
  std::vector<std::byte> bytes;
  for (int done = 0; done < rows; done += kDistinct) {
    const auto some = few.read(0, std::min(kDistinct, rows - done), scratch);
    bytes.insert(bytes.end(), some.begin(), some.end());
  }
  return build.program().add_weight("tall", Role::matmul, Matrix(type, rows, columns, bytes));
}

// The sizes reach every kernel and tile: one segment and many, in turn and spread over blocks.
TEST_P(GpuTest, EveryTileOfAProductGivesTheSameBits) {
  for (const DType type : {DType::q4_k, DType::q6_k, DType::q8_0, DType::bf16}) {
    RandomProgram build(1);
    const ValueId state = build.input(2048);
    const ValueId normed = build.add(Norm{.input = state, .scale = build.vector(2048, 1), .epsilon = 1e-5F});
    const ValueId gate = build.add(Matmul{.input = normed, .weight = tall_weight(build, type, 8448, 2048)});
    const ValueId up = build.add(Matmul{.input = normed, .weight = tall_weight(build, type, 8448, 2048)});
    const ValueId gated = build.add(Activate{.input = gate, .factor = up});
    const ValueId down = build.add(Matmul{.input = gated, .weight = tall_weight(build, type, 2048, 8448)});
    const Program program = build.finish(build.add(Add{.left = down, .right = state}));
    const auto executor = compile(program, {.keep_f32_tables = true}, {.max_rows = 1100});
    const Tokens tokens = random_tokens(1100, 1);
    const Logits whole = run_alone(*executor, program, tokens, 1100);
    const auto exact = compile(program, {}, {.f32_activations = true});
    const Logits expected = run_alone(*exact, program, Tokens(tokens.begin(), tokens.begin() + 8));
    EXPECT_LT(relative_error(Logits(whole.begin(), whole.begin() + std::ssize(expected)), expected, 8), 3e-3)
        << info(type).name;
    for (const int chunk : {1, 2, 3, 4, 7, 8, 20, 50, 100, 400}) {
      const Logits part =
          run_alone(*executor, program, Tokens(tokens.begin(), tokens.begin() + 2 * chunk + 1), chunk);
      EXPECT_TRUE(same_bits(part, Logits(whole.begin(), whole.begin() + std::ssize(part))))
          << info(type).name << ", chunks of " << chunk;
    }
  }
}

TEST_P(GpuTest, BothAttentionKernelsGiveTheSameBitsForEveryHeadSize) {
  const Tokens tokens = random_tokens(1100, 2);
  for (const auto& [group, head_dim] :
       {std::pair(4, 128), std::pair(3, 64), std::pair(2, 256), std::pair(20, 80)}) {
    RandomProgram build(2);
    const Program program = build.finish(build.attention(2 * group, {2, head_dim}, head_dim == 64 ? 300 : 0));
    const auto executor = compile(program);
    const Logits whole = run_alone(*executor, program, tokens);
    EXPECT_LT(
        relative_error(whole, run_alone(*compile(program, {}, {.f32_activations = true}), program, tokens),
                       tokens.size()),
        5e-3)
        << head_dim;
    for (const int chunk : {3, 13, 77}) {
      EXPECT_TRUE(same_bits(run_alone(*executor, program, tokens, chunk), whole))
          << head_dim << ", chunks of " << chunk;
    }
  }
}

// Token 1 is a million times larger than the others, token 2 is infinite, and all else is ordinary.
ValueId uneven_input(RandomProgram& build, int width) {
  std::vector<float> values = build.matrix(DType::f32, kVocabulary, width, 1).read_floats(0, kVocabulary);
  for (int i = 0; i < width; ++i) values[width + i] *= 1e6F;
  values[2 * width + 7] = kInfinity;
  return build.add(Embed{.table = build.program().add_weight(
                             "uneven", Role::embedding, Matrix::from_floats(kVocabulary, width, values))});
}

TEST_P(GpuTest, ARowThatOverflowsF16IsRescaledAndCounted) {
  RandomProgram build(3);
  const Program program = build.finish(
      build.add(Matmul{.input = uneven_input(build, 512), .weight = build.weight(DType::q4_k, 64, 512)}));
  const Tokens tokens{0, 1, 3, 1, 4};
  const auto executor = compile(program, {.keep_f32_tables = true});
  const Logits together = run_alone(*executor, program, tokens);
  EXPECT_LT(relative_error(together, run_reference(program, tokens), tokens.size()), 2e-3);
  EXPECT_EQ(executor->statistics().rescaled_rows, 2);
  EXPECT_TRUE(same_bits(run_alone(*executor, program, tokens, 1), together));
  EXPECT_EQ(executor->statistics().rescaled_rows, 4);

  const Logits beside_infinity = run_alone(*executor, program, {0, 2, 3, 2, 4});
  EXPECT_TRUE(same_bits(Logits(beside_infinity.end() - 64, beside_infinity.end()),
                        Logits(together.end() - 64, together.end())));
  const auto unguarded = compile(program, {.keep_f32_tables = true, .f16_threshold = kInfinity});
  EXPECT_FALSE(std::isfinite(run_alone(*unguarded, program, {1})[0]));
}

// Such rows are narrowed together, or a segment at a time by blocks that never see a whole row.
TEST_P(GpuTest, AFewRowsThatOverflowF16AreRescaledAsOneIs) {
  for (const int width : {512, 5000}) {
    RandomProgram build(3);
    const ValueId product = build.add(
        Matmul{.input = uneven_input(build, width), .weight = build.weight(DType::f16, 300, width)});
    const Program program = build.finish(build.add(Add{.left = product, .right = build.input(300)}));
    const Tokens tokens{0, 1, 3, 4, 5, 6, 7, 8, 1, 1, 9, 10};
    const auto executor = compile(program, {.keep_f32_tables = true});
    const Logits alone = run_alone(*executor, program, tokens, 1);
    for (const int chunk : {3, 4, 7}) {
      const int64_t before = executor->statistics().rescaled_rows;
      EXPECT_TRUE(same_bits(run_alone(*executor, program, tokens, chunk), alone)) << width << ", " << chunk;
      EXPECT_EQ(executor->statistics().rescaled_rows - before, 3) << width << ", " << chunk;
    }
  }
}

TEST_P(GpuTest, QueriesAndWeightsThatOverflowF16AreRescaled) {
  for (const int head_dim : {64, 40}) {
    RandomProgram build(4);
    build.program().cache_layers.push_back({.kv_heads = 1, .head_dim = head_dim});
    build.add(StoreKv{.keys = build.input(head_dim), .values = build.input(head_dim)});
    const ValueId mixed = build.add(Attention{.queries = uneven_input(build, head_dim), .scale = 2e-7F});
    const WeightId huge =
        build.program().add_weight("huge", Role::matmul, build.matrix(DType::f32, 20, head_dim, 1e9F));
    const Program program = build.finish(build.add(Matmul{.input = mixed, .weight = huge}));
    Tokens tokens(100);
    for (int i = 0; i < 100; ++i) tokens[i] = i % 10 == 9 ? 1 : 3 + i % 50;
    const auto executor = compile(program, {.keep_f32_tables = true});
    const Logits together = run_alone(*executor, program, tokens);
    EXPECT_LT(relative_error(together, run_reference(program, tokens), tokens.size()), 5e-3);
    EXPECT_EQ(executor->statistics().rescaled_rows, 10);
    EXPECT_TRUE(same_bits(run_alone(*executor, program, tokens, 1), together));
  }
}

TEST_P(GpuTest, F32WeightsAreNarrowedUnlessKept) {
  RandomProgram build(5);
  const Program program =
      build.finish(build.add(Matmul{.input = build.input(300), .weight = build.weight(DType::f32, 70, 300)}));
  const Tokens tokens = random_tokens(5, 5);
  const auto error = [&](const GpuOptions& options) {
    return relative_error(run_alone(*compile(program, options), program, tokens),
                          run_reference(program, tokens), tokens.size());
  };
  EXPECT_LT(error({.keep_f32_matrices = true, .keep_f32_tables = true}), 1e-5);
  for (const GpuOptions& narrowing :
       {GpuOptions{.keep_f32_matrices = true}, GpuOptions{.keep_f32_tables = true}}) {
    EXPECT_THAT(error(narrowing), ::testing::AllOf(::testing::Gt(5e-5), ::testing::Lt(1e-3)));
  }
}

// Each token's logits are a row of a table: flat, peaked, full of ties, partly or wholly not finite.
TEST_P(GpuTest, SamplesExactlyAsTheHostDoes) {
  constexpr int kWidth = 50021;
  constexpr int kRows = 6;
  RandomProgram build(6);
  std::vector<float> table = build.matrix(DType::f32, kRows, kWidth, 1).read_floats(0, kRows);
  for (int i = 0; i < kWidth; ++i) {
    table[kWidth + i] *= table[kWidth + i] * table[kWidth + i] * table[i] * 3;
    table[2 * kWidth + i] = std::round(table[2 * kWidth + i]);
    table[3 * kWidth + i] = i % 3 == 0 ? std::nanf("") : i % 7 == 0 ? kInfinity : 4 * table[i];
    table[4 * kWidth + i] = i % 5000 == 1 ? table[i] : -kInfinity;
    table[5 * kWidth + i] = std::nanf("");
  }
  const Program program = build.finish(
      build.add(Embed{.table = build.program().add_weight("logits", Role::embedding,
                                                          Matrix::from_floats(kRows, kWidth, table))}));
  const auto executor = compile(program, {.keep_f32_tables = true});
  Tokens rows(kRows);
  std::iota(rows.begin(), rows.end(), 0);
  const Tokens blocks{0};
  const StepSequence sequence{.rows = kRows, .blocks = blocks};
  std::mt19937 random(6);
  const auto one_of = [&](auto first, auto... rest) {
    return std::array{first, rest...}[random() % (1 + sizeof...(rest))];
  };
  sampling::Sampler sampler;
  for (int trial = 0; trial < 60; ++trial) {
    const Tokens history =
        sampling::top_ids(std::span(table).subspan(size_t{kWidth} * (trial % 5), kWidth), 30);
    const Draw draw{.rule = {.greedy = trial % 7 == 0,
                             .temperature = one_of(0.3F, 1.0F, 5.0F),
                             .top_k = one_of(0, 1, 5, 50, 120, 250, 3000),
                             .top_p = one_of(0.0F, 0.5F, 0.95F, 1.0F),
                             .min_p = one_of(0.0F, 0.0F, 0.2F),
                             .penalty = one_of(1.0F, 1.7F, 0.6F),
                             .penalty_window = one_of(0, 10, 100),
                             .masked_id = one_of(-1, history[0]),
                             .seed = static_cast<uint32_t>(random())},
                    .history = history,
                    .n = static_cast<uint32_t>(trial)};
    executor->submit({rows, {&sequence, 1}, rows}, std::vector<Draw>(kRows, draw), 1);
    const std::span<const Drawn> drawn = executor->collect();
    for (int row = 0; row < kRows - 1; ++row) {
      const std::span<float> logits = std::span(table).subspan(size_t{kWidth} * row, kWidth);
      const sampling::Pick pick = sampler.pick(logits, draw.rule, history, draw.n);
      ASSERT_EQ(drawn[row].id, pick.id) << "trial " << trial << ", row " << row;
      EXPECT_EQ(drawn[row].saw_nan, pick.saw_nan);
      if (trial < 10) {
        EXPECT_EQ(drawn[row].logprob, static_cast<float>(logits[pick.id] - sampling::log_total(logits)));
      }
    }
    EXPECT_EQ(drawn[kRows - 1].id, -1);
  }
}

TEST_P(GpuTest, SkipsTheStepsAfterAStopOnlyIfAsked) {
  // The logits are the token's own row, whose largest is the next id.
  std::vector<float> table(size_t{8} * 8);
  for (int id = 0; id < 8; ++id) table[8 * id + (id + 1) % 8] = 1;
  RandomProgram build(7);
  const Program program = build.finish(build.add(
      Embed{.table = build.program().add_weight("next", Role::embedding, Matrix::from_floats(8, 8, table))}));
  for (const bool halts : {false, true}) {
    const auto executor = compile(program, {.halts_at_stop = halts});
    const auto four_from = [&](int32_t token, const Tokens& stop_ids) {
      const Tokens zero{0};
      const StepSequence sequence{.rows = 1, .blocks = zero};
      const Draw draw{.rule = {.greedy = true}, .stop_ids = stop_ids};
      executor->submit({{&token, 1}, {&sequence, 1}, zero}, {&draw, 1}, 4);
      Tokens ids(4);
      for (int32_t& id : ids) id = executor->collect()[0].id;
      return ids;
    };
    EXPECT_EQ(four_from(0, {4}), (Tokens{1, 2, 3, 4}));
    // A skipped step leaves its slot of the ring as it was.
    EXPECT_EQ(four_from(4, {6}), (halts ? Tokens{5, 6, 3, 4} : Tokens{5, 6, 7, 0}));
    EXPECT_EQ(four_from(1, {}), (Tokens{2, 3, 4, 5}));
  }
}

TEST_P(GpuTest, RunningOutOfMemoryNamesBothSizes) {
  const auto error_of = [](const Program& program) {
    try {
      compile(program);
      return std::string();
    } catch (const Error& error) {
      return std::string(error.what());
    }
  };
  RandomProgram build(8);
  const ValueId input = build.input(4096);
  const Matrix matrix(DType::f16, 8192, 4096, std::vector<std::byte>(64 << 20));
  ValueId last = kNone;
  for (int i = 0; i < 16384; ++i)
    last =
        build.add(Matmul{.input = input, .weight = build.program().add_weight("copy", Role::matmul, matrix)});
  EXPECT_THAT(error_of(build.finish(last)),
              ::testing::ContainsRegex("the weights: 1049... MiB are needed and [0-9]+ MiB are free"));
}

}  // namespace
}  // namespace isotone::testing
