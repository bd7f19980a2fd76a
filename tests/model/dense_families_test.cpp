#include <gmock/gmock.h>

#include "backend/cpu/cpu.h"
#include "fixtures/dense_fixtures.h"
#include "fixtures/scratch_model.h"

namespace isotone {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TEST(DenseFamilies, MatchTransformersOnTheReferenceBackendAndEveryCpuKernelSet) {
  for (const char* name : kDenseFixtures) {
    const LoadedModel model = load_fixture(name);
    const std::vector<float> expected = expected_logits(name);
    EXPECT_LT(largest_difference(reference_logits(model), expected), 1e-3) << name;
    for (const std::string& kernel_set : usable_cpu_kernel_sets()) {
      ExecutorOptions options = exact_options();
      options.kernel_set = kernel_set;
      const auto cpu = make_cpu_executor(model.program, options);
      EXPECT_LT(largest_difference(run_fixture_prompt(*cpu, model.vocabulary), expected), 1e-3)
          << name << " on " << kernel_set;
    }
  }
}

// The prompt has 80 tokens and the original context 128, so Transformers uses the short factors.
TEST(LongRope, TakesItsFactorsFromTheContextInUse) {
  const auto error_at = [](int context) {
    const LoadedModel model = load_model(*open_model(fixture_path("phi3-short")), {.context = context});
    return largest_difference(reference_logits(model), expected_logits("phi3-short"));
  };
  EXPECT_LT(error_at(128), 1e-3);
  EXPECT_GT(error_at(129), 0.1);
}

TEST(DenseFamilies, AMultimodalCheckpointSaysThatOnlyItsTextModelIsLoaded) {
  EXPECT_THAT(load_fixture("gemma3-vision").notes, ElementsAre(HasSubstr("only its text model")));
  EXPECT_THAT(load_fixture("gemma3").notes, ElementsAre());
}

TEST(DenseFamilies, OnlyLayersWithTheirOwnKeysHaveACacheAndItKnowsItsWindow) {
  for (const char* name : {"gemma4", "gemma4-gguf"}) {
    std::vector<std::pair<int, int>> caches;
    for (const CacheLayer& layer : load_fixture(name).program.cache_layers) {
      caches.emplace_back(layer.head_dim, layer.window);
    }
    EXPECT_THAT(caches, ElementsAre(std::pair(16, 24), std::pair(32, 0), std::pair(16, 24))) << name;
  }
}

TEST(DenseFamilies, WithoutAHeadTheResultIsTheHiddenState) {
  const LoadedModel model = load_model(*open_model(fixture_path("granite")), {.head = false});
  EXPECT_EQ(model.program.values[model.program.result].name, "final_norm");
  EXPECT_EQ(model.vocabulary, 96);
}

TEST(DenseFamilies, ABadSettingIsNamed) {
  const std::array<std::array<const char*, 3>, 5> cases{{
      {"gemma3", R"("sliding_window_pattern": 0)", "sliding_window_pattern is 0"},
      {"gemma4-large", R"("num_kv_shared_layers": 1)", "no earlier layer of its type"},
      {"phi3", R"("partial_rotary_factor": 0.5)", "long_factor is a list of 6, but a list of 4"},
      {"phi3", R"("partial_rotary_factor": 3)", "partial_rotary_factor is 3"},
      {"smollm3", R"("no_rope_layers": [1, 1])", "no_rope_layers is a list of 2"},
  }};
  for (const auto& entry : cases) {
    const ScratchModel model(entry[0]);
    model.set(entry[1]);
    EXPECT_THAT(error_of([&] { load_model(*open_model(model.path()), {}); }), HasSubstr(entry[2]));
  }
}

TEST(DenseFamilies, WithoutItsListsSmolLm3HasWindowsWhereItHasNoRotation) {
  const ScratchModel folder("smollm3");
  folder.set(R"("layer_types": null, "no_rope_layers": null)");
  const LoadedModel model = load_model(*open_model(folder.path()), {});
  EXPECT_LT(largest_difference(reference_logits(model), expected_logits("smollm3")), 1e-3);
}

TEST(Families, RefuseAnotherGateOnTheDeltaNet) {
  const auto error_with = [](const std::string& gate) {
    const ScratchModel model("qwen35");
    model.set(R"("output_gate_type": ")" + gate + '"');
    return error_of([&] { load_model(*open_model(model.path()), {}); });
  };
  EXPECT_EQ(error_with("swish"), "");
  EXPECT_EQ(error_with("silu"), "");
  EXPECT_THAT(error_with("sigmoid"), HasSubstr(R"(output_gate_type is "sigmoid", but only "swish")"));
}

}  // namespace
}  // namespace isotone
