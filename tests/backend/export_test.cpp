// A cache copied out of one executor goes on, with the same bits, in other places of another.
#include "backend/programs.h"
#include "backend/reference/reference.h"
#include "backend/targets.h"

namespace isotone::testing {
namespace {

const ExecutorOptions kOptions{.window_blocks = 64, .state_slots = 3};

// A whole layer and a window layer, with a convolution after them if it is `recurrent`.
Program mixed_program(bool recurrent) {
  RandomProgram build(1);
  const ValueId whole = build.attention(2, {.kv_heads = 1, .head_dim = 16}, 0);
  const ValueId near = build.attention(2, {.kv_heads = 2, .head_dim = 16, .window = 40}, 40);
  ValueId mixed = build.add(Add{.left = whole, .right = near});
  if (recurrent) mixed = build.add(Convolve{.input = mixed, .taps = build.weight(DType::f32, 4, 32)});
  return build.finish(build.add(Matmul{.input = mixed, .weight = build.weight(DType::f32, kVocabulary, 32)}));
}

void expect_same_continuation(Executor& first, Executor& second) {
  constexpr int kSaved = 80;
  const Tokens tokens = random_tokens(kSaved + 2, 1);
  const Tokens blocks{5, 2};
  const Tokens window_blocks{1, 7};
  const StepSequence start{.rows = kSaved, .blocks = blocks, .window_blocks = window_blocks, .state = 1};
  first.run({.tokens = std::span(tokens).first(kSaved), .sequences = {&start, 1}}, {}, nullptr);

  const Tokens other_blocks{3, 60};
  const Tokens other_window_blocks{9, 0};
  const auto move = [&](CachePart part, int32_t from, int32_t to) {
    ASSERT_EQ(first.part_bytes(part), second.part_bytes(part));
    std::vector<std::byte> bytes(first.part_bytes(part));
    first.export_part(part, from, bytes);
    second.import_part(part, to, bytes);
  };
  for (size_t block = 0; block < blocks.size(); ++block) {
    move(CachePart::block, blocks[block], other_blocks[block]);
    move(CachePart::window_block, window_blocks[block], other_window_blocks[block]);
  }
  move(CachePart::state, 1, 2);

  const auto go_on = [&](Executor& executor, StepSequence rest) {
    rest.rows = 2;
    rest.first_position = kSaved;
    Logits logits(2 * kVocabulary);
    executor.run({std::span(tokens).last(2), {&rest, 1}, Tokens{0, 1}}, logits, nullptr);
    return logits;
  };
  EXPECT_TRUE(
      same_bits(go_on(second, {.blocks = other_blocks, .window_blocks = other_window_blocks, .state = 2}),
                go_on(first, start)));
}

TEST_P(BackendTest, ExportedBlocksGoOnInAnotherExecutor) {
  const Program program = mixed_program(/*recurrent=*/false);
  expect_same_continuation(*compile(program, kOptions), *compile(program, kOptions));
}

TEST_P(BackendTest, ExportedStateGoesOnInAnotherExecutor) {
  const Program program = mixed_program(/*recurrent=*/true);
  expect_same_continuation(*compile(program, kOptions), *compile(program, kOptions));
}

TEST(Reference, ExportedBlocksAndStateGoOnInAnotherExecutor) {
  const Program program = mixed_program(/*recurrent=*/true);
  expect_same_continuation(*make_reference_executor(program, kOptions),
                           *make_reference_executor(program, kOptions));
}

}  // namespace
}  // namespace isotone::testing
