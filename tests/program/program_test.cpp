#include "program/program.h"

#include <gtest/gtest.h>

#include <random>
#include <string>
#include <vector>

#include "isotone/error.h"
#include "program/arena.h"
#include "program/basis_index.h"
#include "program/executor.h"
#include "program/fuse.h"

namespace isotone {
namespace {

WeightId zeros(Program& program, int rows, int columns, DType type = DType::f32) {
  return program.add_weight(
      "w", Role::matmul,
      Matrix(type, rows, columns, std::vector<std::byte>(byte_size(type, rows * columns))));
}

struct Block {
  Program program;
  ValueId gate = kNone;
};

Block gated_block(DType up_type = DType::f32) {
  Program program;
  const ValueId state = program.add("embed", Embed{.table = zeros(program, 3, 32)});
  const ValueId gate = program.add("gate", Matmul{.input = state, .weight = zeros(program, 64, 32)});
  const ValueId up = program.add("up", Matmul{.input = state, .weight = zeros(program, 64, 32, up_type)});
  const ValueId active = program.add("activate", Activate{.input = gate, .factor = up});
  const ValueId down = program.add("down", Matmul{.input = active, .weight = zeros(program, 32, 64)});
  const ValueId sum = program.add("add", Add{.left = state, .right = down});
  program.result = program.add("select", SelectOutputs{.input = sum});
  return {program, gate};
}

std::string ids(const Program& program) {
  std::string joined;
  for (const Operation& operation : program.operations) joined += operation.id + " ";
  return joined;
}

TEST(Fuse, JoinsTheGateAndTheResidual) {
  EXPECT_EQ(ids(fuse(gated_block().program)), "embed gate+up+activate down+add select ");
}

TEST(Fuse, KeepsAValueThatIsReadAgainAndWeightsOfDifferentTypes) {
  Block block = gated_block();
  block.program.add("again", Activate{.input = block.gate});
  EXPECT_EQ(ids(fuse(block.program)), "embed gate up activate down+add select again ");
  EXPECT_EQ(ids(fuse(gated_block(DType::q8_0).program)), "embed gate up activate down+add select ");
}

TEST(Program, AShapeErrorNamesTheOperationAndBothWidths) {
  Block block = gated_block();
  try {
    block.program.add("layer.0.down", Matmul{.input = block.gate, .weight = zeros(block.program, 8, 48)});
    ADD_FAILURE() << "the shapes were accepted";
  } catch (const Error& error) {
    EXPECT_STREQ(error.what(), "layer.0.down: gate has width 64, but 48 is needed");
  }
  EXPECT_THROW(block.program.add("mixed", Add{.left = 0, .right = block.program.result}), Error);
}

TEST(Work, CountsTheKeysInsideAWindow) {
  Program program;
  program.cache_layers.push_back({.kv_heads = 1, .head_dim = 8});
  program.add("attend", Attention{.queries = program.add("embed", Embed{.table = zeros(program, 1, 16)}),
                                  .window = 10});
  const std::vector<int32_t> tokens(3);
  const StepSequence sequence{.rows = 3, .first_position = 8};
  const Work work = count_work(program, program.operations[1].action, {tokens, {&sequence, 1}}, DType::f16);
  EXPECT_EQ(work.bytes, 11 * 2 * 8 * 2);
  EXPECT_EQ(work.operations, (9 + 10 + 10) * 16 * 4);
}

TEST(BasisIndex, RefusesASavedBlockWhoseTokenCouldNotBeAnIndex) {
  for (const int32_t token : {-1, INT32_MAX}) {
    BasisIndex::Block saved;
    saved.tokens[5] = token;
    EXPECT_THROW(BasisIndex().restore(0, saved), Error);
  }
}

TEST(Arena, BuffersAliveTogetherNeverOverlapAndOthersShare) {
  std::mt19937 random(1);
  std::vector<Lifetime> lifetimes;
  for (int i = 0; i < 200; ++i) {
    lifetimes.push_back(
        {static_cast<int64_t>(1 + random() % 1000), i / 2, i / 2 + static_cast<int>(random() % 5)});
  }
  const ArenaPlan plan = plan_arena(lifetimes, 64);
  EXPECT_LT(plan.bytes, 12 * 1024);
  for (size_t i = 0; i < lifetimes.size(); ++i) {
    EXPECT_EQ(plan.offsets[i] % 64, 0);
    EXPECT_LE(plan.offsets[i] + lifetimes[i].bytes, plan.bytes);
    for (size_t j = 0; j < i; ++j) {
      const bool apart = plan.offsets[i] >= plan.offsets[j] + lifetimes[j].bytes ||
                         plan.offsets[j] >= plan.offsets[i] + lifetimes[i].bytes;
      EXPECT_TRUE(apart || lifetimes[j].last < lifetimes[i].first) << i << " and " << j;
    }
  }
}

}  // namespace
}  // namespace isotone
