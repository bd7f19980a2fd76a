// Experts on tensor cores, streamed and grouped. tests/backend checks each kind of routing and gate.
#include <cmath>
#include <limits>
#include <numeric>

#include "backend/programs.h"
#include "cuda/gpu_test.h"

namespace isotone::testing {
namespace {

struct Mixture {
  DType type = DType::q4_k;
  DType down_type = type;
  int width = 256;
  int hidden = 256;
  int experts = 12;
  int active = 3;
  bool normed = true;
  float favour = 0;  // every third expert's router bias
};

// A layer as models have it. Few matrices serve all of the experts, in differing combinations.
Program layer_of(const Mixture& shape, Experts op = {}) {
  RandomProgram build(1);
  const auto draw = [&](int count, DType type, int rows, int columns) {
    std::vector<WeightId> weights(count);
    for (WeightId& weight : weights) weight = build.weight(type, rows, columns);
    return weights;
  };
  const auto gates = draw(4, shape.type, shape.hidden, shape.width);
  const auto downs = draw(3, shape.down_type, shape.width, shape.hidden);
  std::vector<float> favours(shape.experts);
  for (int i = 0; i < shape.experts; ++i) {
    op.experts.push_back({.gate = gates[i % 4], .up = gates[(i + 1 + i / 12) % 4], .down = downs[i % 3]});
    if (op.clamped) {
      op.experts.back().gate_bias = build.vector(shape.hidden, 0);
      op.experts.back().up_bias = build.vector(shape.hidden, 0);
      op.experts.back().down_bias = build.vector(shape.width, 0);
    }
    if (i % 3 == 0) favours[i] = shape.favour;
  }
  const ValueId state = build.input(shape.width, 0.2F);
  op.input = shape.normed
                 ? build.add(Norm{.input = state, .scale = build.vector(shape.width, 1), .epsilon = 1e-3F})
                 : state;
  const Matrix router =
      build.matrix(DType::f32, shape.experts, shape.width, 1 / std::sqrt(static_cast<float>(shape.width)));
  op.router_logits =
      build.add(Matmul{.input = op.input,
                       .weight = build.program().add_weight("router", Role::router, router),
                       .bias = build.program().add_weight("favours", Role::router,
                                                          Matrix::from_floats(1, shape.experts, favours))});
  op.routing.active = shape.active;
  return build.finish(build.add(Add{.left = state, .right = build.add(op)}));
}

Logits first_of(const Logits& logits, size_t count) {
  return {logits.begin(), logits.begin() + static_cast<ptrdiff_t>(count)};
}

// `chunks` are run for three steps each, the last of them short.
void check(GpuExecutor& executor, const Program& program, int length, const std::vector<int>& chunks) {
  const Tokens tokens = random_tokens(length, 1);
  const Logits whole = run_alone(executor, program, tokens, length);
  const Logits expected = run_reference(program, Tokens(tokens.begin(), tokens.begin() + 4));
  EXPECT_LT(relative_error(first_of(whole, expected.size()), expected, 4), 4e-3);
  for (const int chunk : chunks) {
    const Tokens start(tokens.begin(), tokens.begin() + std::min(3 * chunk + 1, length));
    const Logits part = run_alone(executor, program, start, chunk);
    EXPECT_TRUE(same_bits(part, first_of(whole, part.size()))) << "chunks of " << chunk;
  }
}

TEST_P(GpuTest, ExpertsOfEveryFormatGiveTheSameBitsStreamedAndGrouped) {
  for (const DTypeInfo& type : kDTypes) {
    SCOPED_TRACE(type.name);
    const bool ragged = type.block_values < 256;
    const Program program = layer_of({.type = type.type,
                                      .width = ragged ? 96 : 256,
                                      .hidden = !ragged                   ? 256
                                                : type.block_values == 32 ? 160
                                                                          : 75,
                                      .favour = 2});
    check(*compile(program, {.keep_f32_tables = true}), program, 110, {1, 2, 9});
  }
}

TEST_P(GpuTest, ExpertsFoldSegmentsUnderEveryGate) {
  const Mixture shape{.type = DType::mxfp4, .width = 544, .hidden = 544, .experts = 4, .active = 2};
  for (const Experts& op : {Experts{.clamped = ClampedGate{.limit = 1, .slope = 1.7F}},
                            Experts{.activation = Activation::gelu_tanh}}) {
    const Program program = layer_of(shape, op);
    check(*compile(program, {.keep_f32_tables = true}), program, 150, {1, 20});
  }
  const Program crowded =
      layer_of({.type = DType::q8_0, .width = 32, .hidden = 32, .experts = 300, .active = 20});
  check(*compile(crowded, {.keep_f32_tables = true}), crowded, 60, {1, 7});
}

TEST_P(GpuTest, ExpertsOfARealSizeGiveTheSameBitsInEveryTile) {
  const Program program = layer_of(
      {.down_type = DType::q6_k, .width = 2048, .hidden = 768, .experts = 128, .active = 8, .favour = 1});
  const auto executor = compile(program, {.keep_f32_tables = true}, {.threads = 4, .max_rows = 700});
  check(*executor, program, 700, {1, 3, 8, 20, 70});
  const std::vector<int64_t> counts = executor->expert_counts().at(0);
  EXPECT_EQ(std::accumulate(counts.begin(), counts.end(), int64_t{0}), 8 * (700 + 3 * 102 + 5));
}

TEST_P(GpuTest, ExpertsOfARealSizeGiveTheSameBitsInWavesFromTheCache) {
  const Program program = layer_of(
      {.down_type = DType::q6_k, .width = 2048, .hidden = 768, .experts = 128, .active = 8, .favour = 1});
  ExecutorOptions options{.threads = 4, .max_rows = 700};
  const Tokens tokens = random_tokens(700, 1);
  const Logits expected = run_alone(*compile(program, {}, options), program, tokens, 700);
  options.placement = {.expert_bytes = 100 << 20, .host_bytes = 250 << 20};
  const auto executor = compile(program, {}, options);
  for (const int chunk : {700, 1, 2, 20, 700}) {
    const Tokens start(tokens.begin(), tokens.begin() + std::min(20 * chunk, 700));
    const Logits part = run_alone(*executor, program, start, chunk);
    EXPECT_TRUE(same_bits(part, first_of(expected, part.size()))) << "chunks of " << chunk;
  }
}

TEST_P(GpuTest, ExpertsRescaleAHugeRowAndKeepANanToItsOwn) {
  Program program = layer_of({.normed = false});
  Matrix& table = program.weights[std::get<Embed>(program.operations[0].action).table].matrix;
  std::vector<float> values = table.read_floats(0, kVocabulary);
  for (int i = 256; i < 512; ++i) values[i] *= 1e6F;
  values[512] = std::numeric_limits<float>::quiet_NaN();
  table = Matrix::from_floats(kVocabulary, 256, values);
  const auto executor = compile(program, {.keep_f32_tables = true});
  const Tokens tokens{0, 1, 3, 4, 5};
  const Logits together = run_alone(*executor, program, tokens);
  EXPECT_LT(relative_error(together, run_reference(program, tokens), tokens.size()), 4e-3);
  // The row itself, and each of its experts' hidden rows.
  EXPECT_EQ(executor->statistics().rescaled_rows, 4);
  EXPECT_TRUE(same_bits(run_alone(*executor, program, tokens, 1), together));
  EXPECT_EQ(executor->statistics().rescaled_rows, 8);
  for (const int chunk : {2, 6}) {
    const Logits beside_nan = run_alone(*executor, program, {0, 1, 3, 4, 5, 2}, chunk);
    EXPECT_TRUE(same_bits(first_of(beside_nan, together.size()), together));
    EXPECT_TRUE(std::isnan(beside_nan.back()));
  }
}

TEST_P(GpuTest, ExpertsMayRunOnAnotherKernelSet) {
  const Program program = layer_of({});
  Program patched = program;
  for (Operation& operation : patched.operations) {
    if (std::holds_alternative<Experts>(operation.action)) operation.kernel_set = "ampere";
  }
  const auto executor = compile(patched, {.keep_f32_tables = true});
  check(*executor, patched, 20, {1, 5});
  EXPECT_TRUE(executor->kernels()[3].name.ends_with("on ampere"));
}

}  // namespace
}  // namespace isotone::testing
