// The variants of flash attention, and recurrences at their real sizes. tests/backend checks them in f32.
#include "backend/programs.h"
#include "backend/reference/reference.h"
#include "cuda/gpu_test.h"
#include "program/kv_layout.h"

namespace isotone::testing {
namespace {

struct Variant {
  int head_dim = 64;
  int group = 2;
  int window = 0;
  float soft_cap = 0;
  bool sinks = false;
  bool causal = true;
};

// The second attention shares the keys and values of the first.
Program attention_with(const Variant& variant) {
  RandomProgram build(1);
  const int heads = 2 * variant.group;
  const WeightId sinks = variant.sinks ? build.vector(heads, 3) : kNone;
  const ValueId first = build.attention(
      heads, {.kv_heads = 2, .head_dim = variant.head_dim, .window = variant.causal ? variant.window : 0},
      variant.window);
  auto& op = std::get<Attention>(build.program().operations.back().action);
  op.causal = variant.causal;
  op.soft_cap = variant.soft_cap;
  op.sinks = sinks;
  Attention second = op;
  second.queries = build.input(heads * variant.head_dim);
  return build.finish(build.add(Add{.left = first, .right = build.add(second)}));
}

const ExecutorOptions kPooled{.max_rows = 1024, .window_blocks = 64, .state_slots = 2};

TEST_P(GpuTest, VariedAttentionGivesTheSameBitsInBothKernels) {
  const Tokens tokens = random_tokens(560, 1);
  for (const Variant& variant :
       {Variant{.group = 3, .window = 100, .sinks = true},
        Variant{.head_dim = 128, .soft_cap = 2, .sinks = true},
        Variant{.head_dim = 256, .group = 1, .window = 300, .soft_cap = 50},
        Variant{.head_dim = 512, .group = 1}, Variant{.head_dim = 300, .window = 70, .sinks = true}}) {
    SCOPED_TRACE(variant.head_dim);
    const Program program = attention_with(variant);
    const auto executor = compile(program, {}, kPooled);
    EXPECT_TRUE(executor->kernels()[4].name.ends_with("flash"));
    const Logits whole = run_alone(*executor, program, tokens, 560);
    EXPECT_LT(relative_error(whole, run_reference(program, tokens), tokens.size()), 5e-3);
    for (const int chunk : {13, 177}) {
      EXPECT_TRUE(same_bits(run_batch(*executor, program, {random_tokens(70, 2), tokens}, chunk)[1], whole))
          << "chunks of " << chunk;
    }
  }
}

TEST_P(GpuTest, VariedAttentionLooksBothWaysWithinItsOwnSequence) {
  for (const Variant& variant : {Variant{.head_dim = 32, .group = 1, .causal = false},
                                 Variant{.head_dim = 256, .window = 40, .causal = false}}) {
    const Program program = attention_with(variant);
    const auto executor = compile(program, {}, kPooled);
    const std::vector<Tokens> texts{random_tokens(1, 1), random_tokens(37, 2), random_tokens(530, 3),
                                    random_tokens(70, 4)};
    const std::vector<Logits> together = run_batch(*executor, program, texts, 1024);
    for (size_t i = 0; i < texts.size(); ++i) {
      const Logits expected = run_alone(*make_reference_executor(program, {}), program, texts[i], 1024);
      EXPECT_LT(relative_error(together[i], expected, texts[i].size()), 5e-3) << i;
      EXPECT_TRUE(same_bits(run_alone(*executor, program, texts[i], 1024), together[i])) << i;
    }
  }
}

TEST_P(GpuTest, EveryStoreGivesTheSameBitsInBothKernelsForEveryHeadSize) {
  using Kind = KvStore::Kind;
  const Tokens tokens = random_tokens(700, 1);
  for (const KvStore& store : {KvStore{Kind::quantised, 8}, KvStore{Kind::quantised, 4},
                               KvStore{Kind::tiered, 4, 100}, KvStore{Kind::basis, 4}}) {
    ExecutorOptions options = kPooled;
    options.kv_store = store;
    for (const Variant& variant :
         {Variant{.group = 3}, Variant{.head_dim = 128, .group = 1, .soft_cap = 2, .sinks = true},
          Variant{.head_dim = 256, .group = 1, .window = 300}, Variant{.head_dim = 300, .group = 1}}) {
      SCOPED_TRACE(kv_store_name(store, DType::f16) + ", heads of " + std::to_string(variant.head_dim));
      const Program program = attention_with(variant);
      const auto executor = compile(program, {.keep_f32_tables = true}, options);
      const Logits whole = run_alone(*executor, program, tokens, 700);
      const Logits expected = run_reference(program, Tokens(tokens.begin(), tokens.begin() + 200), options);
      EXPECT_LT(relative_error(Logits(whole.begin(), whole.begin() + std::ssize(expected)), expected, 200),
                5e-3);
      for (const int chunk : {13, 177}) {
        EXPECT_TRUE(same_bits(run_batch(*executor, program, {random_tokens(70, 2), tokens}, chunk)[1], whole))
            << "chunks of " << chunk;
      }
    }
  }
}

TEST_P(GpuTest, DeltaNetsOfRealSizesGiveTheSameBitsInAnyChunks) {
  const Tokens tokens = random_tokens(70, 1);
  for (DeltaNet op : {DeltaNet{.key_heads = 2, .key_dim = 128, .value_heads = 4, .value_dim = 128},
                      DeltaNet{.key_heads = 1, .key_dim = 250, .value_heads = 1, .value_dim = 9}}) {
    RandomProgram build(2);
    const int width = 2 * op.key_heads * op.key_dim + op.value_heads * op.value_dim;
    op.input = build.add(Convolve{.input = build.input(width), .taps = build.weight(DType::f32, 4, width)});
    op.decay_input = op.write_input = build.input(op.value_heads);
    op.decay_rates = build.vector(op.value_heads, -0.6F);
    op.decay_bias = build.vector(op.value_heads, -2);
    const Program program = build.finish(build.add(op));
    const auto executor = compile(program, {.keep_f32_tables = true}, kPooled);
    const Logits whole = run_alone(*executor, program, tokens);
    EXPECT_LT(relative_error(whole, run_reference(program, tokens), tokens.size()), 2e-5);
    for (const int chunk : {2, 33}) {
      EXPECT_TRUE(same_bits(run_batch(*executor, program, {random_tokens(9, 2), tokens}, chunk)[1], whole))
          << "chunks of " << chunk;
    }
  }
}

}  // namespace
}  // namespace isotone::testing
