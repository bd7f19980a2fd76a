// Each operation and format, against the reference backend.
#include <cmath>
#include <cstring>

#include "backend/programs.h"
#include "backend/targets.h"
#include "isotone/error.h"
#include "tensor/half.h"

namespace isotone::testing {
namespace {

constexpr double kF32Error = 1e-5;

double error_against_reference(Executor& executor, const Program& program, int tokens,
                               const ExecutorOptions& options = {}) {
  const Tokens input = random_tokens(tokens, 7);
  return relative_error(run_alone(executor, program, input), run_reference(program, input, options), tokens);
}

double product_error(const Target& target, DType type) {
  if (is_quantised(type)) return kF32Error + target.quantised_error;
  return kF32Error + (type == DType::f16 ? target.f16_error : type == DType::bf16 ? target.bf16_error : 0);
}

// Neither size fills a whole tile, and the columns cross a stretch.
Program one_product(DType type) {
  const int columns = !is_quantised(type) ? 531 : info(type).block_values == 32 ? 544 : 768;
  RandomProgram build(1);
  return build.finish(build.add(Matmul{.input = build.input(columns),
                                       .weight = build.weight(type, 75, columns),
                                       .bias = build.vector(75, 0)}));
}

TEST_P(BackendTest, MultipliesEveryFormat) {
  for (const DTypeInfo& type : kDTypes) {
    const Program program = one_product(type.type);
    const auto narrow = compile(program, {.threads = 2});
    const auto exact = compile(program, {.f32_activations = true});
    for (const int tokens : {1, 3, 17}) {
      const Tokens input = random_tokens(tokens, 2);
      const Logits expected = run_reference(program, input);
      EXPECT_LT(relative_error(run_alone(*narrow, program, input), expected, tokens),
                product_error(GetParam(), type.type))
          << type.name << ", " << tokens << " tokens";
      EXPECT_LT(relative_error(run_alone(*exact, program, input), expected, tokens), kF32Error)
          << type.name << ", f32, " << tokens << " tokens";
    }
  }
}

// Activations of +-1 lose nothing when narrowed, and with constant bytes they make the largest sums.
TEST_P(BackendTest, ExtremeCodesDoNotSaturate) {
  for (const DTypeInfo& type : kDTypes) {
    if (!is_quantised(type.type)) continue;
    RandomProgram build(2);
    std::vector<std::byte> bytes;
    for (const int fill : {0x00, 0xFF, 0x80, 0x7F}) {
      // Random blocks have sane scales; only the middle of a block is sure to hold codes.
      std::vector<std::byte> scratch;
      const Matrix sane = build.matrix(type.type, 1, 256, 1);
      const auto row = sane.read(0, 1, scratch);
      for (size_t i = 0; i < row.size(); ++i) {
        const auto at = static_cast<int>(i % type.block_bytes);
        const bool scale = at < (type.type == DType::q8_0 ? 2 : 4) ||
                           (type.block_values == 256 && at >= type.block_bytes - 4);
        bytes.push_back(scale ? row[i] : static_cast<std::byte>(fill));
      }
    }
    std::vector<float> signs(size_t{2} * 256, 1);
    std::fill(signs.begin() + 256, signs.end(), -1);
    Program& parts = build.program();
    const ValueId input = build.add(
        Embed{.table = parts.add_weight("signs", Role::embedding, Matrix::from_floats(2, 256, signs))});
    const Program program = build.finish(build.add(
        Matmul{.input = input,
               .weight = parts.add_weight("extremes", Role::matmul, Matrix(type.type, 4, 256, bytes))}));
    const Tokens tokens{0, 1, 1, 0, 1, 0, 0, 1, 0, 1, 1, 0, 1, 0, 0, 1};
    const Logits expected = run_reference(program, tokens);
    for (const int chunk : {1, 16}) {
      EXPECT_LT(relative_error(run_alone(*compile(program), program, tokens, chunk), expected, tokens.size()),
                1e-4 + GetParam().f16_error)
          << type.name;
    }
  }
}

TEST_P(BackendTest, EmbedsEveryFormatExactlyWhetherTiedOrNot) {
  for (const DTypeInfo& type : kDTypes) {
    for (const bool tied : {false, true}) {
      RandomProgram build(3);
      const WeightId table = build.weight(type.type, kVocabulary, is_quantised(type.type) ? 512 : 45);
      const ValueId embedded = build.add(Embed{.table = table});
      if (tied) build.add(Matmul{.input = embedded, .weight = table});
      const Program program = build.finish(embedded);
      EXPECT_EQ(error_against_reference(*compile(program, {.f32_activations = true}), program, 9), 0)
          << type.name << (tied ? ", tied" : "");
    }
  }
}

TEST_P(BackendTest, AddsLearnedPositions) {
  RandomProgram build(4);
  const ValueId positions =
      build.add(Embed{.table = build.weight(DType::f16, 40, 37), .index = Embed::Index::position});
  const Program program = build.finish(build.add(Add{.left = build.input(37), .right = positions}));
  const Tokens tokens = random_tokens(40, 1);
  EXPECT_EQ(run_alone(*compile(program, {.f32_activations = true}), program, tokens, 7),
            run_reference(program, tokens));
}

TEST_P(BackendTest, NormalisesRowsAndHeads) {
  for (const Norm::Kind kind : {Norm::Kind::rms, Norm::Kind::layer}) {
    for (const int run : {5, 64, 100, 1600}) {
      RandomProgram build(5);
      const WeightId bias = kind == Norm::Kind::layer ? build.vector(run, 0) : kNone;
      const Program program = build.finish(build.add(Norm{.kind = kind,
                                                          .input = build.input(1600),
                                                          .scale = build.vector(run, 1),
                                                          .bias = bias,
                                                          .epsilon = 0.01F}));
      EXPECT_LT(error_against_reference(*compile(program, {.f32_activations = true}), program, 3), kF32Error)
          << run;
    }
  }
}

TEST_P(BackendTest, ActivatesSmallAndHugeInputs) {
  for (const Activation activation :
       {Activation::silu, Activation::gelu_tanh, Activation::gelu_erf, Activation::relu}) {
    for (const float deviation : {0.1F, 3.0F, 300.0F}) {
      RandomProgram build(6);
      const ValueId factor = deviation > 1 ? build.input(83) : kNone;
      const Program program = build.finish(build.add(
          Activate{.activation = activation, .input = build.input(83, deviation), .factor = factor}));
      EXPECT_LT(error_against_reference(*compile(program, {.f32_activations = true}), program, 5), kF32Error)
          << deviation;
    }
  }
}

TEST_P(BackendTest, RotatesBothPairingsWhollyAndPartly) {
  for (const Rotary::Pairing pairing : {Rotary::Pairing::halves, Rotary::Pairing::adjacent}) {
    for (const auto& [head_dim, pairs] : {std::pair(64, 32), std::pair(80, 10), std::pair(6, 3)}) {
      RandomProgram build(7);
      const Program program = build.finish(build.add(Rope{
          .input = build.input(3 * head_dim), .head_dim = head_dim, .rotary = build.rotary(pairs, pairing)}));
      EXPECT_LT(error_against_reference(*compile(program, {.f32_activations = true}), program, 70), kF32Error)
          << head_dim;
    }
  }
}

TEST_P(BackendTest, AttendsWithGroupsWindowsAndBothCaches) {
  struct Case {
    int heads;
    CacheLayer layer;
    int window;
    int tokens;
  };
  for (const Case& c :
       {Case{4, {1, 64}, 0, 70}, Case{2, {2, 128}, 0, 66}, Case{7, {1, 80}, 9, 70}, Case{1, {1, 256}, 0, 30},
        Case{6, {2, 10}, 64, 140}, Case{1, {1, 8}, 0, 530}, Case{2, {1, 16}, 20, 560}}) {
    for (const DType kv_type : {DType::f16, DType::f32}) {
      RandomProgram build(8);
      const Program program = build.finish(build.attention(c.heads, c.layer, c.window));
      const ExecutorOptions options{
          .threads = 2, .kv_type = kv_type, .f32_activations = kv_type == DType::f32};
      EXPECT_LT(error_against_reference(*compile(program, options), program, c.tokens, options),
                kF32Error + (kv_type == DType::f16 ? GetParam().attention_error : 0))
          << c.heads << " heads of " << c.layer.head_dim << ", " << info(kv_type).name;
    }
  }
}

TEST_P(BackendTest, MultipliesAttentionWhoseHeadsSplitAChunk) {
  RandomProgram build(9);
  const Program program = build.finish(build.add(
      Matmul{.input = build.attention(4, {4, 24}, 0), .weight = build.weight(DType::q8_0, 64, 96)}));
  EXPECT_LT(error_against_reference(*compile(program, {.threads = 2}), program, 20),
            product_error(GetParam(), DType::q8_0));
}

TEST_P(BackendTest, RunsAWholeDecoderInEveryFormat) {
  for (const DTypeInfo& type : kDTypes) {
    const Program program = random_decoder(type.type, 10);
    const ExecutorOptions exact{.kv_type = DType::f32, .f32_activations = true};
    const Tokens tokens = random_tokens(6, 3);
    const Logits expected = run_reference(program, tokens, exact);
    EXPECT_LT(relative_error(run_alone(*compile(program, exact), program, tokens), expected, tokens.size()),
              10 * kF32Error)
        << type.name;
    // Five products in a row, and an f16 cache.
    EXPECT_LT(relative_error(run_alone(*compile(program), program, tokens), expected, tokens.size()),
              5 * product_error(GetParam(), type.type) + 2e-3)
        << type.name;
  }
}

// Token 0 is ordinary, and token 1 has `odd` in its keys and values.
Program attention_over(float odd) {
  std::vector<float> rows(size_t{2} * 32, 0.5F);
  rows[32 + 5] = odd;
  RandomProgram build(11);
  build.program().cache_layers.push_back({.kv_heads = 1, .head_dim = 32});
  const ValueId row = build.add(
      Embed{.table = build.program().add_weight("rows", Role::embedding, Matrix::from_floats(2, 32, rows))});
  build.add(StoreKv{.keys = row, .values = row});
  return build.finish(build.add(Attention{.queries = build.input(32, 1e-6F)}));
}

TEST_P(BackendTest, AValueTooLargeForAnF16CacheIsAnErrorThatNamesTheRemedy) {
  const Program program = attention_over(kF16Overflow);
  const auto executor = compile(program, {.threads = 2});
  try {
    run_alone(*executor, program, {0, 1, 0});
    ADD_FAILURE() << "the overflow went unnoticed";
  } catch (const Error& error) {
    EXPECT_NE(std::strstr(error.what(), "--kv f32"), nullptr);
  }
  EXPECT_EQ(run_alone(*executor, program, {0}), Logits(32, 0.5F));
  const ExecutorOptions wide{.kv_type = DType::f32, .f32_activations = true};
  EXPECT_LT(relative_error(run_alone(*compile(program, wide), program, {0, 1}),
                           run_reference(program, {0, 1}, wide), 2),
            kF32Error);
}

TEST_P(BackendTest, NanSpoilsOnlyTheTokensThatSeeIt) {
  const Program program = attention_over(std::nanf(""));
  const Logits logits = run_alone(*compile(program), program, {0, 1, 0});
  EXPECT_EQ(Logits(logits.begin(), logits.begin() + 32), Logits(32, 0.5F));
  EXPECT_TRUE(std::isnan(logits[32]));
  EXPECT_TRUE(std::isnan(logits[64]));
}

}  // namespace
}  // namespace isotone::testing
