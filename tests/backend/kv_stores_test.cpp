// The stores of codes: what they approximate, and that every backend reads them alike.
#include <algorithm>
#include <array>
#include <cmath>

#include "backend/cpu/cpu.h"
#include "backend/programs.h"
#include "backend/reference/reference.h"
#include "backend/targets.h"
#include "isotone/error.h"
#include "program/kv_layout.h"
#include "tensor/half.h"

namespace isotone::testing {
namespace {

using Kind = KvStore::Kind;

constexpr KvStore kQ8{.kind = Kind::quantised, .bits = 8};
constexpr KvStore kQ4{.kind = Kind::quantised, .bits = 4};
constexpr KvStore kTiered8{.kind = Kind::tiered, .bits = 8, .hot_window = 64};
constexpr KvStore kTiered4{.kind = Kind::tiered, .bits = 4, .hot_window = 10};
constexpr KvStore kBasis{.kind = Kind::basis, .bits = 4};
constexpr std::array kStores{kQ8, kQ4, kTiered8, kTiered4, kBasis};

std::string name_of(const KvStore& store) { return kv_store_name(store, DType::f16); }

ExecutorOptions with(const KvStore& store, int threads = 1) {
  return {.threads = threads, .window_blocks = 64, .kv_store = store};
}

struct Shape {
  int heads = 2;
  CacheLayer layer{.kv_heads = 1, .head_dim = 16};
  int pairs = 8;  // of its rotary encoding
  Rotary::Pairing pairing = Rotary::Pairing::halves;
  bool varied = false;   // with sinks and a soft cap
  float context = 0.5F;  // how much of a key or value depends on its position, not its token
  float size = 1;        // of values
};

Program attention_of(const Shape& shape) {
  constexpr int kPositions = 600;
  RandomProgram build(3);
  const int width = shape.layer.kv_heads * shape.layer.head_dim;
  const auto input = [&](float size) {
    const Matrix table = build.matrix(DType::f32, kPositions, width, shape.context * size);
    const ValueId by_token = build.input(width, size);
    return build.add(
        Add{.left = by_token,
            .right = build.add(Embed{.table = build.program().add_weight("at", Role::position, table),
                                     .index = Embed::Index::position})});
  };
  const auto rope = [&](ValueId value) {
    if (shape.pairs == 0) return value;
    return build.add(Rope{.input = value,
                          .head_dim = shape.layer.head_dim,
                          .rotary = build.rotary(shape.pairs, shape.pairing)});
  };
  build.program().cache_layers.push_back(shape.layer);
  build.add(StoreKv{.keys = rope(input(1)), .values = input(shape.size)});
  return build.finish(build.add(Attention{.queries = rope(build.input(shape.heads * shape.layer.head_dim)),
                                          .scale = 1 / std::sqrt(static_cast<float>(shape.layer.head_dim)),
                                          .window = shape.layer.window,
                                          .soft_cap = shape.varied ? 3.0F : 0,
                                          .sinks = shape.varied ? build.vector(shape.heads, 1) : kNone}));
}

// Over all of 70 rows together.
double loss_of(const KvStore& store, const Shape& shape) {
  const Program program = attention_of(shape);
  const Tokens tokens = random_tokens(70, 1);
  return relative_error(run_reference(program, tokens, with(store)),
                        run_reference(program, tokens, {.kv_type = DType::f32}), 1);
}

TEST(KvStores, CodesLoseWhatTheirBitsSuggestAtAnySize) {
  for (const float size : {1e-3F, 1.0F, 1e3F}) {
    const Shape shape{.layer = {.kv_heads = 1, .head_dim = 24}, .size = size};
    EXPECT_LT(loss_of(kQ8, shape), 0.01) << size;
    EXPECT_LT(loss_of(kQ4, shape), 0.16) << size;
    EXPECT_GT(loss_of(kQ4, shape), 0.04) << size;
  }
}

TEST(KvStores, ABasisLeavesNothingOfATokenThatRepeatsExactlySoKeysAreTurnedOnce) {
  EXPECT_LT(loss_of(kBasis, {.context = 0}), 1e-4);
  EXPECT_LT(loss_of(kBasis, {.pairs = 3, .pairing = Rotary::Pairing::adjacent, .context = 0}), 1e-4);
}

TEST(KvStores, ResidualsFarLargerThanTheirBasisAreNotClipped) {
  for (const float size : {1e-3F, 300.0F})
    EXPECT_LT(loss_of(kBasis, {.context = 2, .size = size}), 0.2) << size;
}

TEST_P(BackendTest, ReadsEveryStoreAsTheReferenceDoes) {
  const Tokens tokens = random_tokens(135, 2);
  for (const Shape& shape :
       {Shape{.heads = 2, .layer = {1, 64}, .pairs = 32},
        Shape{.heads = 2, .layer = {2, 10}, .pairs = 3, .pairing = Rotary::Pairing::adjacent, .varied = true},
        Shape{.heads = 1, .layer = {1, 40, 130}, .pairs = 0}, Shape{.heads = 3, .layer = {1, 16, 9}}}) {
    const Program program = attention_of(shape);
    for (const KvStore& store : kStores) {
      // A few codes may fall the other way.
      EXPECT_LT(relative_error(run_alone(*compile(program, with(store, 2)), program, tokens),
                               run_reference(program, tokens, with(store)), 1),
                2e-4 + GetParam().attention_error)
          << name_of(store) << ", heads of " << shape.layer.head_dim;
    }
  }
}

TEST_P(BackendTest, EveryStoreGivesTheSameBitsForAnyThreadsChunkAndBatch) {
  const Tokens tokens = random_tokens(530, 3);
  const Program program = attention_of({});
  for (const KvStore& store : kStores) {
    const Logits plain = run_alone(*compile(program, with(store)), program, tokens);
    for (const auto& [threads, chunk] : {std::pair(1, 1), std::pair(3, 101)}) {
      const auto executor = compile(program, with(store, threads));
      run_alone(*executor, program, random_tokens(70, 5));
      EXPECT_TRUE(same_bits(run_batch(*executor, program, {random_tokens(9, 4), tokens}, chunk)[1], plain))
          << name_of(store) << ", chunks of " << chunk;
    }
  }
}

TEST_P(BackendTest, ATieredStoreIsF16ForItsWholeHotWindowAndNoFurtherThanItsBlocks) {
  const Program program = attention_of({});
  const Tokens tokens = random_tokens(200, 6);
  const Logits exact = run_reference(program, tokens, {.kv_type = DType::f32});
  const Logits found = run_alone(*compile(program, with({.kind = Kind::tiered, .bits = 4, .hot_window = 65})),
                                 program, tokens);
  const auto error = [&](int first, int end) {
    return relative_error({&found[first * 32], &found[end * 32]}, {&exact[first * 32], &exact[end * 32]}, 1);
  };
  EXPECT_LT(error(0, 192), 1e-3 + GetParam().attention_error);
  EXPECT_GT(error(192, 199), 1e-2);
}

// One sequence, in the same two blocks of both pools.
Logits go_on(Executor& executor, const Tokens& tokens, int first, const Tokens& blocks) {
  const StepSequence rest{.rows = static_cast<int>(tokens.size()) - first,
                          .first_position = first,
                          .blocks = blocks,
                          .window_blocks = blocks};
  Logits last(32);
  executor.run({std::span(tokens).subspan(first), {&rest, 1}, Tokens{rest.rows - 1}}, last, nullptr);
  return last;
}

void expect_blocks_to_travel(Executor& first, Executor& second, const std::string& name) {
  constexpr int kShared = 71;
  const Tokens tokens = random_tokens(120, 7);
  Tokens other = random_tokens(120, 8);
  const Logits expected = go_on(second, tokens, 0, {0, 1});
  std::copy_n(tokens.begin(), kShared, other.begin());
  go_on(first, other, 0, {4, 2});
  for (const CachePart part : {CachePart::block, CachePart::window_block}) {
    std::vector<std::byte> bytes(first.part_bytes(part));
    for (const auto& [from, to] : {std::pair(4, 1), std::pair(2, 7)}) {
      first.export_part(part, from, bytes);
      second.import_part(part, to, bytes);
    }
  }
  EXPECT_TRUE(same_bits(go_on(second, tokens, kShared, {1, 7}), expected)) << name << ", saved";
  first.copy_block(2, 5);
  first.copy_window_block(2, 5);
  EXPECT_TRUE(same_bits(go_on(first, tokens, kShared, {4, 2}), expected)) << name << ", cut back";
  go_on(first, random_tokens(64, 9), 0, {2});
  EXPECT_TRUE(same_bits(go_on(first, tokens, kShared, {4, 5}), expected)) << name << ", copied";
}

TEST_P(BackendTest, EveryStoresBlocksGoOnWhenSavedCutBackOrCopied) {
  const Program program = attention_of({});
  for (const KvStore& store : kStores)
    expect_blocks_to_travel(*compile(program, with(store)), *compile(program, with(store)), name_of(store));
}

TEST(Reference, EveryStoresBlocksGoOnWhenSavedCutBackOrCopied) {
  const Program program = attention_of({});
  for (const KvStore& store : {kTiered4, kBasis}) {
    expect_blocks_to_travel(*make_reference_executor(program, with(store)),
                            *make_reference_executor(program, with(store)), name_of(store));
  }
}

// Token 0 is ordinary, and token 1 is all `odd`.
Program two_tokens(float odd) {
  std::vector<float> rows(32, 0.5F);
  std::fill(rows.begin() + 16, rows.end(), odd);
  RandomProgram build(4);
  build.program().cache_layers.push_back({.kv_heads = 1, .head_dim = 16});
  const ValueId row = build.add(
      Embed{.table = build.program().add_weight("rows", Role::embedding, Matrix::from_floats(2, 16, rows))});
  build.add(StoreKv{.keys = row, .values = row});
  return build.finish(build.add(Attention{.queries = build.input(16, 1e-6F)}));
}

TEST_P(BackendTest, InEveryStoreNanSpoilsOnlyTheTokensThatSeeIt) {
  const Program program = two_tokens(std::nanf(""));
  for (const KvStore& store : kStores) {
    const Logits logits = run_alone(*compile(program, with(store)), program, {0, 1, 0});
    EXPECT_TRUE(std::all_of(&logits[0], &logits[16], [](float x) { return std::isfinite(x); }))
        << name_of(store);
    EXPECT_TRUE(std::isnan(logits[16]) && std::isnan(logits[32])) << name_of(store);
  }
}

TEST_P(BackendTest, AValueTooLargeForAStoresF16PartIsAnError) {
  const Program program = two_tokens(kF16Overflow);
  for (const KvStore& store : {kTiered8, kBasis}) {
    const auto executor = compile(program, with(store));
    EXPECT_THROW(run_alone(*executor, program, {0, 1}), Error) << name_of(store);
    EXPECT_NEAR(run_alone(*executor, program, {0})[0], 0.5, 1e-3) << name_of(store);
  }
}

TEST(CpuKernelSets, AllGiveTheSameBitsForEveryStore) {
  const Program program = attention_of({.layer = {1, 48}, .varied = true});
  const Tokens tokens = random_tokens(135, 5);
  for (const KvStore& store : kStores) {
    std::vector<Logits> found;
    for (const std::string& set : usable_cpu_kernel_sets()) {
      ExecutorOptions options = with(store);
      options.kernel_set = set;
      found.push_back(run_alone(*make_cpu_executor(program, options), program, tokens, 125));
      EXPECT_TRUE(same_bits(found.back(), found[0])) << set << ", " << name_of(store);
    }
  }
}

}  // namespace
}  // namespace isotone::testing
