#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "fixtures/dense_fixtures.h"
#include "fixtures/scratch_model.h"
#include "formats/checkpoint.h"
#include "text/chat_template.h"

namespace isotone {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

LoadedModel overridden(const std::string& fixture, const std::string& overrides) {
  return load_model(*open_model(fixture_path(fixture)), {.overrides = overrides});
}

template <class Op>
Op operation(const LoadedModel& model, const std::string& id) {
  const std::vector<std::string> names = operation_ids(model);
  return std::get<Op>(model.program.operations.at(std::ranges::find(names, id) - names.begin()).action);
}

// Each case spoils config.json, and the override must bring back Transformers' logits.
TEST(Overrides, ReplaceWhatTheCheckpointSays) {
  const std::vector<std::array<const char*, 3>> cases{
      {"gemma2", R"("sliding_window": 5, "attn_logit_softcapping": null, "query_pre_attn_scalar": 3)",
       R"({"attention": {"slidingWindow": 24, "attnLogitSoftcapping": 2, "queryPreAttnScalar": 20}})"},
      {"gemma2", R"("final_logit_softcapping": 9, "rms_norm_eps": 0.5, "hidden_activation": "relu")",
       R"({"output": {"finalLogitSoftcapping": 3}, "normalization": {"rmsNormEps": 1e-6},
           "ffn": {"activation": "gelu"}})"},
      {"gemma3", R"("final_logit_softcapping": 1)", R"({"output": {"finalLogitSoftcapping": null}})"},
      {"gemma3", R"("rope_theta": 70, "rope_local_base_freq": 9000, "rope_scaling": null)",
       R"({"rope": {"ropeTheta": 50000, "ropeLocalTheta": 300, "ropeScalingFactor": 8}})"},
      {"gemma3", R"("sliding_window_pattern": 1)",
       R"({"layerPattern": {"type": "every_n", "period": 3, "offset": 1}})"},
      {"gemma3", R"("sliding_window_pattern": 3)",
       R"({"layerPattern": {"layerTypes": ["sliding_attention", "full_attention", "sliding_attention"]}})"},
      {"mistral", R"("sliding_window": null)", R"({"attention": {"slidingWindow": 24}})"},
      {"phi3", R"("partial_rotary_factor": 1)", R"({"rope": {"partialRotaryFactor": 0.75}})"},
      {"granite", R"("rope_scaling": {"type": "linear", "factor": 3})",
       R"({"attention": {"ropeScalingType": null}})"},
      {"qwen2", R"("rope_scaling": {"type": "linear", "factor": 3, "beta_fast": 2, "beta_slow": 0.1})",
       R"({"rope": {"ropeScalingType": "yarn", "ropeScalingFactor": 4, "yarnOriginalMaxPos": 512,
                    "yarnBetaFast": 32, "yarnBetaSlow": null}})"},
      {"gemma4-moe", R"("top_k_experts": 1)", R"({"moe": {"numExpertsPerToken": 2}})"},
  };
  for (const auto& [fixture, damage, overrides] : cases) {
    const ScratchModel folder(fixture);
    folder.set(damage);
    const LoadedModel model = load_model(*open_model(folder.path()), {.overrides = overrides});
    EXPECT_LT(largest_difference(reference_logits(model), expected_logits(fixture)), 1e-3) << overrides;
    EXPECT_THAT(model.notes, ElementsAre()) << overrides;
  }
}

TEST(Overrides, RemoveOperations) {
  const std::vector<std::pair<const char*, const char*>> cases{
      {R"({"attention": {"queryKeyNorm": false}})", "layer.0.query_norm"},
      {R"({"normalization": {"postAttentionNorm": false}})", "layer.0.post_attention_norm"},
      {R"({"normalization": {"preFeedforwardNorm": false}})", "layer.0.feed_forward_norm"},
      {R"({"normalization": {"postFeedforwardNorm": null}})", "layer.0.post_feed_forward_norm"},
      {R"({"ffn": {"gatedActivation": false}})", "layer.0.gate"},
      {R"({"output": {"scaleEmbeddings": false}})", "embedding_scale"}};
  for (const auto& [overrides, id] : cases) {
    EXPECT_THAT(operation_ids(load_fixture("gemma3")), Contains(id));
    EXPECT_THAT(operation_ids(overridden("gemma3", overrides)), Not(Contains(id)));
  }
}

TEST(Overrides, ChangeAttention) {
  const auto first = [](const char* overrides) {
    return operation<Attention>(overridden("gemma3", overrides), "layer.0.attention");
  };
  EXPECT_EQ(first("{}").window, 24);
  EXPECT_EQ(first(R"({"attention": {"slidingWindow": null}})").window, 0);
  EXPECT_EQ(first(R"({"layerPattern": {"type": "all_attention"}})").window, 0);
  EXPECT_FALSE(first(R"({"attention": {"causal": false}})").causal);
}

TEST(Overrides, LocalTwinsReachOnlyWindowLayers) {
  const LoadedModel model = overridden("gemma3", R"({"rope": {"ropeLocalPartialRotaryFactor": 0.5,
      "ropeLocalScalingType": "yarn", "ropeLocalScalingFactor": 4, "ropeLocalYarnOriginalMaxPos": 64,
      "ropeLocalYarnBetaFast": 8, "ropeLocalYarnBetaSlow": 2}})");
  EXPECT_THAT(model.notes, ElementsAre());
  EXPECT_EQ(model.program.rotaries.at(0).frequencies.size(), 8);
  EXPECT_FLOAT_EQ(model.program.rotaries.at(0).magnitude, 1 + 0.1F * std::log(4.0F));
  EXPECT_EQ(model.program.rotaries.at(1), load_fixture("gemma3").program.rotaries.at(1));
}

TEST(Overrides, ChangeHowWeightsAreRead) {
  const auto first_norm_weight = [](const char* overrides) {
    const LoadedModel model = overridden("gemma3", overrides);
    return model.program.weights[operation<Norm>(model, "final_norm").scale].matrix.read_floats(0, 1)[0];
  };
  EXPECT_EQ(first_norm_weight(R"({"normalization": {"rmsNormWeightOffset": false}})") + 1,
            first_norm_weight("{}"));
  EXPECT_EQ(
      operation<Matmul>(overridden("granite", R"({"output": {"tieWordEmbeddings": true}})"), "head").weight,
      0);

  const std::vector<float> cut =
      reference_logits(overridden("granite", R"({"output": {"embeddingVocabSize": 90}})"));
  ASSERT_EQ(cut.size(), 80 * 90);
  EXPECT_NEAR(cut[90], expected_logits("granite")[96], 1e-3);
}

TEST(Overrides, ReadATransposedEmbedding) {
  Checkpoint checkpoint = *open_model(fixture_path("gemma3"));
  Tensor& embedding = checkpoint.tensors.at("model.embed_tokens.weight");
  embedding.matrix = embedding.matrix->transposed();
  std::swap(embedding.shape[0], embedding.shape[1]);
  const LoadedModel model =
      load_model(checkpoint, {.overrides = R"({"output": {"embeddingTranspose": true}})"});
  EXPECT_LT(largest_difference(reference_logits(model), expected_logits("gemma3")), 1e-3);
}

TEST(Overrides, ThoseWithoutEffectSaySo) {
  const LoadedModel model = overridden(
      "granite",
      R"({"moe": {"numExpertsPerToken": 2}, "rope": {"ropeLocalTheta": 9, "mropeInterleaved": true}})");
  EXPECT_THAT(
      model.notes,
      ElementsAre("these settings have no effect on this model: modelOverrides.moe.numExpertsPerToken, "
                  "modelOverrides.rope.ropeLocalTheta, modelOverrides.rope.mropeInterleaved"));
}

TEST(Overrides, ThatAreWrongAreNamed) {
  const std::vector<std::pair<const char*, const char*>> cases{
      {R"({"rope": {"theta": 1}})", "did you mean modelOverrides.rope.ropeTheta?"},
      {R"({"attention": 3})", "attention is 3, but an object is needed"},
      {R"({"attention": {"slidingWindow": -1}})", "modelOverrides: attention.slidingWindow is -1"},
      {R"({"attention": {"attentionOutputGate": true}})",
       "call for [64, 32]; check that modelOverrides fits"},
      {R"({"normalization": {"postFeedforwardNorm": true}})", "no tensor for post_feed_forward_norm"},
      {R"({"ffn": {"activation": "cube"}})", "one of silu, swiglu, gelu"},
      {R"({"layerPattern": {"type": "every_n", "period": 2}})", "set attention.slidingWindow too"},
      {R"({"layerPattern": {"layerTypes": ["conv", "conv"]}})", "has no such layers"},
      {R"({"output": {"embeddingVocabSize": 97}})", "from 1 to 96"}};
  for (const auto& entry : cases) {
    EXPECT_THAT(error_of([&] { overridden("granite", entry.first); }), HasSubstr(entry.second));
  }
}

TEST(Overrides, ChooseABuiltInChatTemplate) {
  const Json conversation = Json::parse(R"({"messages": [{"role": "system", "content": "S"},
      {"role": "user", "content": "U"}, {"role": "assistant", "content": "A"}, {"role": "user", "content": "V"}]})");
  const auto render = [&](const std::string& type) {
    LoadedText text;
    override_text(R"({"chatTemplate": {"type": ")" + type + "\"}}", text);
    return ChatTemplate(text.chat_templates.at("default"), type)
        .render(conversation, {{"add_generation_prompt", true}, {"bos_token", "<s>"}})
        .text;
  };
  const std::string chatml =
      "<|im_start|>system\nS<|im_end|>\n<|im_start|>user\nU<|im_end|>\n<|im_start|>assistant\nA<|im_end|>\n"
      "<|im_start|>user\nV<|im_end|>\n<|im_start|>assistant\n";
  EXPECT_EQ(render("chatml"), chatml);
  EXPECT_EQ(render("qwen"), chatml + "<think>\n\n</think>\n\n");
  EXPECT_EQ(render("gemma"),
            "<s><start_of_turn>user\nS\n\nU<end_of_turn>\n<start_of_turn>model\nA<end_of_turn>\n"
            "<start_of_turn>user\nV<end_of_turn>\n<start_of_turn>model\n");
  EXPECT_EQ(render("gemma4"),
            "<s><|turn>system\nS<turn|>\n<|turn>user\nU<turn|>\n<|turn>model\nA<turn|>\n"
            "<|turn>user\nV<turn|>\n<|turn>model\n");
  EXPECT_EQ(render("llama3"),
            "<s><|start_header_id|>system<|end_header_id|>\n\nS<|eot_id|>"
            "<|start_header_id|>user<|end_header_id|>\n\nU<|eot_id|>"
            "<|start_header_id|>assistant<|end_header_id|>\n\nA<|eot_id|>"
            "<|start_header_id|>user<|end_header_id|>\n\nV<|eot_id|>"
            "<|start_header_id|>assistant<|end_header_id|>\n\n");
  EXPECT_EQ(render("gpt-oss"),
            "<|start|>developer<|message|>S<|end|><|start|>user<|message|>U<|end|>"
            "<|start|>assistant<|channel|>final<|message|>A<|end|><|start|>user<|message|>V<|end|>"
            "<|start|>assistant");
  EXPECT_THAT(error_of([&] { render("vicuna"); }), HasSubstr("one of chatml, gemma, gemma4"));
}

TEST(Overrides, AWindowReachesEveryLayerOfAModelThatHasItsOwnSwitchedOff) {
  for (const char* name : {"qwen2", "smollm3"}) {
    const ScratchModel folder(name);
    folder.set(R"("use_sliding_window": false, "layer_types": null, "max_window_layers": 1)");
    const LoadedModel model =
        load_model(*open_model(folder.path()), {.overrides = R"({"attention": {"slidingWindow": 9}})"});
    for (const CacheLayer& layer : model.program.cache_layers) EXPECT_EQ(layer.window, 9) << name;
  }
}

}  // namespace
}  // namespace isotone
