// executionPatch, from its JSON to the edited program.
#include <gtest/gtest.h>

#include "config/config.h"
#include "engine/load/execution_patch.h"
#include "isotone/error.h"

namespace isotone {
namespace {

// One block whose head is tied to the embedding.
Program make_block() {
  Program program;
  const auto matrix = [&](int rows, int columns) {
    return program.add_weight(
        "w", Role::matmul,
        Matrix::from_floats(rows, columns, std::vector<float>(static_cast<size_t>(rows) * columns)));
  };
  program.cache_layers.push_back({.kv_heads = 1, .head_dim = 32});
  const WeightId table = matrix(5, 32);
  const ValueId state = program.add("embed", Embed{.table = table});
  const ValueId normed = program.add("norm", Norm{.input = state, .scale = matrix(1, 32)});
  const ValueId key = program.add("key", Matmul{.input = normed, .weight = matrix(32, 32)});
  program.add("store", StoreKv{.keys = key, .values = normed});
  const ValueId mixed = program.add("attention", Attention{.queries = normed});
  const ValueId sum = program.add("residual", Add{.left = mixed, .right = state});
  const ValueId selected = program.add("select", SelectOutputs{.input = sum});
  program.result = program.add("head", Matmul{.input = selected, .weight = table});
  return program;
}

Program patched(const std::string& patch) {
  Config config;
  config.read_json("{\"executionPatch\": " + patch + "}", "a.json");
  return apply_patch(make_block(), read_execution_patch(config.values()));
}

// Each operation with what it reads, and then the result.
std::string listing(const Program& program) {
  std::string text;
  for (const Operation& operation : program.operations) {
    text += operation.id;
    for (const ValueId input : inputs_of(operation.action)) text += "<" + program.values[input].name;
    text += " ";
  }
  return text + "= " + program.values[program.result].name;
}

TEST(Patch, SetsOneOperationsPrecisionAndKernel) {
  const Program program = patched(R"({"set": [{"id": "key", "precision": "f32", "kernel": "portable"},
      {"id": "head", "precision": {"weights": "q8_0", "activations": "f16"}}]})");
  EXPECT_EQ(listing(program), listing(make_block()));
  EXPECT_EQ(program.operations[2].f32_activations, true);
  EXPECT_EQ(program.operations[2].kernel_set, "portable");
  EXPECT_EQ(program.operations.back().f32_activations, false);
  const auto type_of = [&](const Operation& operation) {
    return program.weights[weights_of(operation.action)[0]].matrix.type();
  };
  EXPECT_EQ(type_of(program.operations.back()), DType::q8_0);
  EXPECT_EQ(type_of(program.operations.front()), DType::f32);
}

TEST(Patch, ARemovedOperationsReadersReadItsInput) {
  EXPECT_EQ(
      listing(patched(R"({"remove": ["norm", {"id": "key"}]})")),
      "embed store<embed<embed attention<embed residual<attention<embed select<residual head<select = head");
}

TEST(Patch, WhatNothingReadsAnyMoreGoesToo) {
  EXPECT_EQ(listing(patched(R"({"remove": [{"id": "residual", "keep": "embed"}]})")),
            "embed select<embed head<select = head");
}

TEST(Patch, InsertsBeforeOneReaderOrAfterAWriter) {
  const Program program = patched(R"({"add": [
      {"step": {"id": "half", "op": "scale", "factor": 0.5}, "insertBefore": "key"},
      {"step": {"id": "round", "op": "cast", "toDtype": "bf16"}, "insertAfter": "embed"},
      {"step": {"id": "skip", "op": "add", "other": "key"}, "insertAfter": "residual"},
      {"step": {"id": "squash", "op": "activate", "activation": "tanh"}, "insertAfter": "head"}]})");
  EXPECT_EQ(listing(program),
            "embed round<embed norm<round half<norm key<half store<key<norm attention<norm "
            "residual<attention<round skip<residual<key select<skip head<select squash<head = squash");
  EXPECT_EQ(std::get<Cast>(program.operations[1].action).type, DType::bf16);
  EXPECT_EQ(std::get<Scale>(program.operations[3].action).factor, 0.5F);
  EXPECT_EQ(std::get<Activate>(program.operations.back().action).activation, Activation::tanh);
}

TEST(Patch, CopyingARemovedOperationMovesIt) {
  EXPECT_EQ(listing(patched(R"({"remove": ["norm"],
                "add": [{"step": {"id": "norm", "op": "copy", "of": "norm"}, "insertAfter": "residual"}]})")),
            "embed key<embed store<key<embed attention<embed residual<attention<embed norm<residual "
            "select<norm head<select = head");
}

TEST(Patch, EveryMistakeNamesItsEntry) {
  const auto insert = [](const std::string& step, const std::string& place) {
    return R"({"add": [{"step": )" + step + ", " + place + "}]}";
  };
  const std::vector<std::pair<std::string, std::string>> cases{
      {R"({"remove": ["norm", "atention"]})",
       "remove[1]: no operation is named atention; did you mean attention?"},
      {R"({"remove": ["head"]})", "remove[0]: head turns a width of 32 into 5"},
      {R"({"remove": ["select"]})", "remove[0]: select selects rows"},
      {R"({"remove": ["embed"]})", "remove[0]: embed has no input"},
      {R"({"remove": ["store"]})", "remove[0]: store fills the cache"},
      {R"({"remove": [{"id": "residual", "keep": "key"}]})", "remove[0]: residual does not read key"},
      {R"({"remove": ["key+store"]})", "remove[0]: id must be one name"},
      {R"({"remove": [3]})", "remove[0]: an entry must be an object"},
      {R"({"set": [{"id": "key"}]})", "set[0]: give a precision or a kernel"},
      {R"({"set": [{"id": "key", "kernal": "a"}]})", "set[0]: an entry has no key \"kernal\""},
      {R"({"set": [{"id": "key", "precision": "f64"}]})", "set[0]: precision must be one of f16, f32"},
      {R"({"set": [{"id": "norm", "precision": "f32"}]})", "set[0]: norm is of the kind norm"},
      {R"({"set": [{"id": "norm", "precision": {"weights": "f16"}}]})", "set[0]: norm has no matrix"},
      {R"({"set": [{"id": "key", "precision": {"weights": "q4_k"}}]})", "set[0]: w has 32 columns"},
      {insert(R"({"id": "a", "op": "scale"})", R"("insertAfter": null)"), "add[0]: give either"},
      {insert(R"({"id": "key", "op": "scale"})", R"("insertAfter": "norm")"), "add[0]: the id key is taken"},
      {insert(R"({"id": "a", "op": "scale", "of": "key"})", R"("insertAfter": "norm")"),
       "add[0]: scale has no key"},
      {insert(R"({"id": "a", "op": "scale", "factor": 1e99})", R"("insertAfter": "norm")"),
       "add[0]: factor must be"},
      {insert(R"({"id": "a", "op": "cast", "toDtype": "q8_0"})", R"("insertAfter": "norm")"),
       "add[0]: toDtype must be"},
      {insert(R"({"id": "a", "op": "scale"})", R"("insertAfter": "store")"), "add[0]: store has no output"},
      {insert(R"({"id": "a", "op": "add", "other": "key"})", R"("insertAfter": "norm")"),
       "add[0]: a needs key, which runs later"},
      {insert(R"({"id": "a", "op": "copy", "of": "attention"})", R"("insertAfter": "norm")"),
       "add[0]: a needs store"},
      {insert(R"({"id": "a", "op": "copy", "of": "key"})", R"("insertAfter": "head")"),
       "add[0]: a: head has width 5"}};
  for (const auto& [patch, message] : cases) {
    try {
      patched(patch);
      ADD_FAILURE() << patch;
    } catch (const Error& error) {
      EXPECT_TRUE(std::string(error.what()).starts_with("executionPatch." + message)) << error.what();
      EXPECT_EQ(error.kind(), Error::Kind::usage);
    }
  }
}

}  // namespace
}  // namespace isotone
