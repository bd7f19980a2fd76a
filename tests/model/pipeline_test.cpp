#include <gmock/gmock.h>

#include "backend/cpu/cpu.h"
#include "fixtures/dense_fixtures.h"
#include "fixtures/scratch_model.h"

namespace isotone {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::Not;

constexpr const char* kTwoNorms = R"({"steps": [
    {"op": "save", "name": "residual"}, {"op": "attention"}, {"op": "residual_add"},
    {"op": "save", "name": "residual"}, {"op": "rmsnorm", "weight": "post_attn"}, {"op": "ffn"},
    {"op": "residual_add"}]})";

constexpr const char* kFourNorms = R"({"steps": [
    {"op": "save", "name": "residual"}, {"op": "attention"}, {"op": "rmsnorm", "weight": "post_attn"},
    {"op": "residual_add"}, {"op": "save", "name": "residual"}, {"op": "rmsnorm", "weight": "pre_ffn"},
    {"op": "ffn"}, {"op": "rmsnorm", "weight": "post_ffn"}, {"op": "residual_add"}]})";

// The block with two norms again, with the state left where it is and every branch in a slot.
constexpr const char* kWithSlots = R"({"steps": [
    {"op": "rmsnorm", "weight": "input", "dst": "x"}, {"op": "attention", "src": "x", "dst": "x", "skipInputNorm": true},
    {"op": "residual_add", "b": "x"}, {"op": "noop"}, {"op": "rmsnorm", "weight": "pre_ffn", "dst": "x"},
    {"op": "ffn", "src": "x", "dst": "y"}, {"op": "residual_add", "a": "y", "b": "state", "dst": "sum"},
    {"op": "load", "name": "sum"}, {"op": "cast", "toDtype": "f32"}]})";

LoadedModel planned(const std::string& fixture, const std::string& pipeline) {
  return load_model(*open_model(fixture_path(fixture)), {.pipeline = pipeline});
}

std::vector<float> cpu_logits(const LoadedModel& model) {
  return run_fixture_prompt(*make_cpu_executor(model.program, {}), model.vocabulary);
}

TEST(Pipeline, ThatSpellsOutTheUsualBlockGivesTheSameBits) {
  const std::vector<std::pair<const char*, const char*>> cases{
      {"llama", kTwoNorms},   {"gpt2", kTwoNorms},        {"granite", kTwoNorms}, {"phi3-gguf", kTwoNorms},
      {"qwen3", kWithSlots},  {"smollm3", kWithSlots},    {"gemma2", kFourNorms}, {"gemma3-gguf", kFourNorms},
      {"gemma4", kFourNorms}, {"gemma4-moe", kFourNorms}, {"mixtral", kTwoNorms}, {"qwen35", kWithSlots},
      {"lfm2", kTwoNorms}};
  for (const auto& [fixture, pipeline] : cases) {
    EXPECT_EQ(cpu_logits(planned(fixture, pipeline)), cpu_logits(planned(fixture, "{}"))) << fixture;
  }
}

TEST(Pipeline, SkippingTheLastLayerEqualsAModelWithoutIt) {
  const ScratchModel shorter("gemma3");
  shorter.set(R"("num_hidden_layers": 2)");
  // With any plan, the third layer's tensors may go unused.
  const LoadedModel expected = load_model(*open_model(shorter.path()), {.pipeline = kFourNorms});
  const LoadedModel skipping =
      planned("gemma3", R"({"overrides": [{"layers": [2], "steps": [{"op": "noop"}]}]})");
  EXPECT_EQ(cpu_logits(skipping), cpu_logits(expected));
  EXPECT_EQ(skipping.program.cache_layers.size(), 2);
}

TEST(Pipeline, TheFirstMatchingOverrideWins) {
  const std::vector<std::string> ids =
      operation_ids(planned("granite", R"({"steps": [{"op": "ffn"}], "overrides": [
      {"layers": [1], "steps": [{"op": "cast", "toDtype": "f16"}]}, {"layers": [1], "steps": [{"op": "attention"}]}]})"));
  EXPECT_THAT(ids, Contains("layer.0.down"));
  EXPECT_THAT(ids, Contains("layer.1.cast"));
  EXPECT_THAT(ids, Not(Contains("layer.1.attention")));
}

TEST(Pipeline, UnusualPlansRunAlikeOnBothBackends) {
  for (
      const char* pipeline :
      {R"({"steps": []})",
       R"({"steps": [{"op": "attention"}, {"op": "attention"}, {"op": "ffn", "dst": "unread"}]})",
       R"({"steps": [{"op": "attention", "dst": "a"}, {"op": "ffn", "dst": "f"}, {"op": "residual_add", "b": "a"},
                      {"op": "residual_add", "b": "f"}]})"}) {
    const LoadedModel model = planned("gemma4-large", pipeline);
    const auto cpu = make_cpu_executor(model.program, exact_options());
    EXPECT_LT(largest_difference(run_fixture_prompt(*cpu, model.vocabulary), reference_logits(model)), 1e-3)
        << pipeline;
  }
}

TEST(Pipeline, MistakesFailAtLoad) {
  const std::vector<std::pair<const char*, const char*>> cases{
      {R"({"steps": [{"op": "jump"}]})", "pipeline: steps[0].op is \"jump\", but one of save"},
      {R"({"steps": [{"op": "residual_add"}]})", "no earlier step writes the slot \"residual\""},
      {R"({"steps": [{"op": "load", "name": "x"}]})", "no earlier step writes the slot \"x\""},
      {R"({"steps": [{"op": "save"}]})", "steps[0].name is missing"},
      {R"({"steps": [{"op": "ffn", "weight": "input"}]})", "only these keys belong there: op, src, dst"},
      {R"({"steps": [{"op": "rmsnorm", "weight": "post_ffn"}]})", "no such norm"},
      {R"({"steps": [{"op": "conv"}]})", "layer 0 has no convolution"},
      {R"({"steps": [{"op": "cast", "toDtype": "q4_0"}]})", "one of f32, f16, bf16"},
      {R"({"overrides": [{"layers": [2], "steps": []}]})", "layers[0] is 2, but a whole number from 0 to 1"}};
  for (const auto& entry : cases) {
    EXPECT_THAT(error_of([&] { planned("granite", entry.first); }), HasSubstr(entry.second));
  }
  EXPECT_THAT(error_of([] { planned("gemma4", R"({"overrides": [{"layers": [1], "steps": []}]})"); }),
              HasSubstr("layer 4 reads the keys and values of layer 1"));
}

}  // namespace
}  // namespace isotone
