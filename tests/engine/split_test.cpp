// A program cut between two layers, and run by two executors of one backend, gives the bits of the whole.
#include "program/split.h"

#include <gtest/gtest.h>

#include "backend/cpu/cpu.h"
#include "engine/load/split_executor.h"
#include "fixtures/fixtures.h"

namespace isotone {
namespace {

using Ids = std::vector<int32_t>;

const ExecutorOptions kOptions{.max_rows = 80, .cache_blocks = 4, .window_blocks = 4, .state_slots = 3};

std::unique_ptr<Executor> compile_split(const Program& program, int first_back_layer) {
  const SplitProgram split = split_layers(program, first_back_layer);
  return join_executors(make_cpu_executor(split.front, kOptions), make_cpu_executor(split.back, kOptions),
                        split.front);
}

// The logits of the last of tokens [first, end), with every pool's places as `blocks` and `state` name them.
std::vector<float> run(Executor& executor, const LoadedModel& model, int first, int end, const Ids& blocks,
                       int32_t state, std::span<const WeightedAdapter> adapters = {}) {
  const Ids tokens = fixture_prompt();
  const StepSequence sequence{.rows = end - first,
                              .first_position = first,
                              .blocks = blocks,
                              .window_blocks = blocks,
                              .state = state,
                              .adapters = adapters};
  std::vector<float> logits(model.program.values[model.program.result].width);
  executor.run({std::span(tokens).subspan(first, sequence.rows), {&sequence, 1}, Ids{sequence.rows - 1}},
               logits, nullptr);
  return logits;
}

TEST(Split, EveryCutGivesTheWholeProgramsBitsAfterCopiesAndExports) {
  for (const char* name : {"llama", "gpt2", "gemma4", "gpt-oss", "qwen35-moe", "lfm2"}) {
    const LoadedModel model = load_fixture(name, "");
    const auto whole = make_cpu_executor(model.program, kOptions);
    run(*whole, model, 0, 40, {0}, 0);
    const std::vector<float> expected = run(*whole, model, 40, 50, {0}, 0);
    const auto counts = whole->expert_counts();
    int cuts = 0;
    for (int layer = 0; layer <= count_layers(model.program); ++layer) {
      if (!can_split(model.program, layer)) continue;
      SCOPED_TRACE(name + (" before layer " + std::to_string(layer)));
      ++cuts;
      const auto first = compile_split(model.program, layer);
      run(*first, model, 0, 40, {1}, 1);
      first->copy_block(1, 2);
      first->copy_window_block(1, 2);
      first->copy_state(1, 2);
      const auto second = compile_split(model.program, layer);
      for (const CachePart part : {CachePart::block, CachePart::window_block, CachePart::state}) {
        std::vector<std::byte> bytes(first->part_bytes(part));
        first->export_part(part, 2, bytes);
        second->import_part(part, 0, bytes);
      }
      EXPECT_EQ(run(*second, model, 40, 50, {0}, 0), expected);
      EXPECT_EQ(run(*first, model, 40, 50, {1}, 1), expected);
      EXPECT_EQ(first->expert_counts(), counts);
    }
    EXPECT_GT(cuts, 0) << name;
  }
}

TEST(Split, NoCutPartsLayersThatShareKeysOrLeavesASideEmpty) {
  const Program program = load_fixture("gemma4", "").program;
  const int layers = count_layers(program);
  EXPECT_FALSE(can_split(program, 0));
  EXPECT_FALSE(can_split(program, layers - 1));
  EXPECT_FALSE(can_split(program, layers));
}

TEST(Split, OneAdapterServesBothParts) {
  const LoadedModel model = load_fixture("llama", "");
  const auto adapter = std::make_shared<BoundAdapter>();
  adapter->weights.resize(model.program.weights.size());
  for (size_t id = 0; id < adapter->weights.size(); ++id) {
    const Weight& weight = model.program.weights[id];
    if (weight.role != Role::matmul || weight.matrix.rows() == 1) continue;
    adapter->weights[id] = {.rank = 1,
                            .scale = 1,
                            .down = weight.matrix.read_floats(0, 1),
                            .up = std::vector<float>(weight.matrix.rows(), 0.1F)};
  }
  const std::vector<WeightedAdapter> adapters{{adapter}};
  const auto whole = make_cpu_executor(model.program, kOptions);
  const std::vector<float> expected = run(*whole, model, 0, 20, {0}, 0, adapters);
  EXPECT_NE(expected, run(*whole, model, 0, 20, {0}, 0));
  EXPECT_EQ(run(*compile_split(model.program, 1), model, 0, 20, {0}, 0, adapters), expected);
}

}  // namespace
}  // namespace isotone
