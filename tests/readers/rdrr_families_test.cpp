// Hugging Face fixtures, written again as RDRR with manifests as Doppler words them, keep their logits.
#include "formats/checkpoint.h"
#include "formats/safetensors.h"
#include "isotone/embedder.h"
#include "readers/cases.h"
#include "readers/rdrr_writer.h"

namespace isotone {
namespace {

struct Conversion {
  const char* fixture;
  const char* family;
  const char* architecture;
  const char* inference;
  const char* experts = "null";
};

constexpr const char* kPlainNorms =
    R"("normalization": {"postAttentionNorm": true, "preFeedforwardNorm": false, "postFeedforwardNorm": false})";

// MXFP4 experts as f32, which is stored as [experts, inputs, outputs].
void add_decoded(const Checkpoint& source, const std::string& name, RdrrWriter& writer) {
  const Tensor& codes = source.tensors.at(name + "_blocks");
  const int64_t experts = codes.shape[0];
  const int64_t outputs = codes.shape[1];
  const int64_t inputs = codes.shape[2] * 32;
  const Matrix stack = Matrix::from_split_mxfp4(experts * outputs, inputs, codes.unread,
                                                source.tensors.at(name + "_scales").unread)
                           .converted(DType::f32);
  std::vector<float> values;
  for (int64_t expert = 0; expert < experts; ++expert) {
    const std::vector<float> part =
        stack.slice_rows(expert * outputs, outputs).transposed().read_floats(0, inputs);
    values.insert(values.end(), part.begin(), part.end());
  }
  writer.add(name, {experts, inputs, outputs}, "F32", Matrix::from_floats(experts * inputs, outputs, values));
}

// Later members win, so each conversion states only what sets it apart.
void convert(const Conversion& conversion, const ScratchModel& folder,
             RdrrWriter writer = RdrrWriter(50'001)) {
  const Checkpoint source = read_checkpoint(fixture_path(conversion.fixture));
  for (const auto& [name, tensor] : source.tensors) {
    if (tensor.matrix) writer.add(name, tensor.shape, tensor.type_name.c_str(), *tensor.matrix);
    if (name.ends_with("_blocks")) add_decoded(source, name.substr(0, name.rfind('_')), writer);
  }
  const Field settings = source.metadata["text_config"] ? source.metadata["text_config"] : source.metadata;
  std::string sizes;
  for (const auto& [ours, theirs] : {std::pair{"numLayers", "num_hidden_layers"},
                                     {"hiddenSize", "hidden_size"},
                                     {"intermediateSize", "intermediate_size"},
                                     {"numAttentionHeads", "num_attention_heads"},
                                     {"numKeyValueHeads", "num_key_value_heads"},
                                     {"vocabSize", "vocab_size"}}) {
    sizes += fmt::format(R"("{}":{},)", ours, settings[theirs].describe());
  }
  writer.write(
      folder,
      fmt::format(R"(,"architecture":{{{}"maxSeqLen":256,{}}},"inference":{{{},{}}},"moeConfig":{})", sizes,
                  conversion.architecture, kPlainNorms, conversion.inference, conversion.experts));
}

constexpr const char* kLinearSizes = R"("headDim": 32, "linearNumKeyHeads": 2, "linearNumValueHeads": 4,
    "linearKeyHeadDim": 16, "linearValueHeadDim": 16, "linearConvKernelDim": 4)";
constexpr const char* kLinearLayers = R"("attention": {"attentionOutputGate": true, "slidingWindow": null},
    "rope": {"ropeTheta": 10000, "ropeLocalTheta": null, "partialRotaryFactor": 0.25, "mropeSection": [2, 1, 1]},
    "output": {"tieWordEmbeddings": true},
    "layerPattern": {"type": "custom", "layerTypes": ["linear_attention", "full_attention"]})";

constexpr Conversion kConversions[] = {
    {"gemma2", "gemma2", R"("headDim": 32)",
     R"("attention": {"slidingWindow": 24, "attnLogitSoftcapping": 2, "queryPreAttnScalar": 20},
        "normalization": {"postAttentionNorm": true, "preFeedforwardNorm": true, "postFeedforwardNorm": true},
        "output": {"finalLogitSoftcapping": 3}, "layerPattern": {"type": "alternating", "globalPattern": "odd"})"},
    {"gemma4", "gemma4",
     R"("headDim": 16, "globalHeadDim": 32, "numKvSharedLayers": 2, "hiddenSizePerLayerInput": 32)",
     R"("attention": {"slidingWindow": 24, "queryPreAttnScalar": 1, "valueNorm": true},
        "normalization": {"postAttentionNorm": true, "preFeedforwardNorm": true, "postFeedforwardNorm": true},
        "ffn": {"activation": "gelu", "useDoubleWideMlp": true}, "output": {"finalLogitSoftcapping": 3},
        "rope": {"ropeTheta": 1e6, "ropeLocalTheta": 1e4, "partialRotaryFactor": 0.25, "ropeScalingType": null,
                 "ropeLocalPartialRotaryFactor": null, "ropeLocalScalingType": null},
        "layerPattern": {"type": "custom", "layerTypes":
            ["sliding_attention", "full_attention", "sliding_attention", "sliding_attention", "full_attention"]})"},
    {"gemma4-moe", "gemma4",
     R"("headDim": 16, "globalHeadDim": 32, "numGlobalKeyValueHeads": 1, "hiddenSizePerLayerInput": null)",
     R"("attention": {"slidingWindow": 24, "queryPreAttnScalar": 1, "valueNorm": true},
        "normalization": {"postAttentionNorm": true, "preFeedforwardNorm": true, "postFeedforwardNorm": true},
        "layerPattern": {"type": "every_n", "period": 2, "offset": 1})",
     R"({"numExperts": 4, "numExpertsPerToken": 2, "expertFormat": "gemma4", "expertIntermediateSize": 32})"},
    {"qwen35", "qwen35", kLinearSizes, kLinearLayers},
    {"qwen35-moe", "qwen35_moe", kLinearSizes, kLinearLayers,
     R"({"numExperts": 3, "numExpertsPerToken": 2, "expertFormat": "mixtral"})"},
    {"lfm2", "lfm2", R"("headDim": 32, "intermediateSize": 64)",
     R"("normalization": {"postAttentionNorm": false, "preFeedforwardNorm": false, "postFeedforwardNorm": false},
        "layerPattern": {"type": "custom", "layerTypes": ["conv", "full_attention", "conv"]})"},
    {"mixtral", "mixtral", R"("headDim": 32)",
     R"("attention": {"slidingWindow": 24}, "layerPattern": {"type": "uniform"})",
     R"({"numExperts": 4, "numExpertsPerToken": 2, "expertFormat": "mixtral"})"},
    {"gpt-oss", "gpt_oss", R"("headDim": 32)",
     R"("attention": {"slidingWindow": 24}, "ffn": {"swigluLimit": 7},
        "layerPattern": {"type": "every_n", "period": 2, "offset": 1})",
     R"({"numExperts": 4, "numExpertsPerToken": 2, "expertFormat": "gpt-oss"})"},
    {"qwen3-moe", "qwen3_moe", R"("headDim": 32)",
     R"("attention": {"slidingWindow": null}, "layerPattern": {"type": "uniform"})",
     R"({"numExperts": 4, "numExpertsPerToken": 2, "expertFormat": "mixtral", "expertIntermediateSize": 32})"},
};

TEST(RdrrFamilies, AreKnownByTheirTensorsAndMatchTransformers) {
  for (const Conversion& conversion : kConversions) {
    SCOPED_TRACE(conversion.fixture);
    const ScratchModel folder;
    convert(conversion, folder);
    const std::string error = error_of([&] {
      const Model model(folder.path(), exact_load());
      EXPECT_EQ(model.info().family, conversion.family);
      EXPECT_LT(largest_difference(model.logits(fixture_prompt()), expected_logits(conversion.fixture)),
                1e-3);
    });
    EXPECT_EQ(error, "");
  }
}

TEST(RdrrFamilies, OverridesComeAfterTheManifest) {
  const Field expected = read_json_fields(fixture_path("rdrr-q4k/expected.json"));
  const ScratchModel folder("rdrr-q4k");
  folder.replace("manifest.json", R"("slidingWindow": 8)", R"("slidingWindow": 4)");
  LoadOptions options = exact_load();
  EXPECT_GT(logit_error(Model(folder.path(), options), expected), 1e-2);
  options.settings.push_back({"modelOverrides.attention.slidingWindow", "8"});
  EXPECT_LT(logit_error(Model(folder.path(), options), expected), 1e-3);
}

TEST(RdrrFamilies, AnEmbedderPoolsProjectsAndNormalisesAsItsManifestSays) {
  RdrrWriter writer(50'001);
  for (const std::string index : {"2", "3"}) {
    const Tensor weight =
        read_safetensors(fixture_path("embedding-gemma/" + index + "_Dense/model.safetensors"))
            .at("linear.weight");
    writer.add("embedding_postprocessor." + index, weight.shape, weight.type_name.c_str(), *weight.matrix);
  }
  const ScratchModel folder;
  convert({"embedding-gemma", "gemma3", R"("headDim": 32)",
           R"("attention": {"slidingWindow": 16, "queryPreAttnScalar": 32, "causal": false},
              "normalization": {"postAttentionNorm": true, "preFeedforwardNorm": true, "postFeedforwardNorm": true},
              "layerPattern": {"type": "every_n", "period": 2, "offset": 1},
              "output": {"tieWordEmbeddings": false, "embeddingPostprocessor": {
                "poolingMode": "mean", "includePrompt": true, "normalize": "l2", "projections": [
                  {"weightTensor": "embedding_postprocessor.2", "outputSize": 96, "activation": "identity"},
                  {"weightTensor": "embedding_postprocessor.3", "outputSize": 64, "activation": "identity"}]}})"},
          folder, writer);
  folder.write("tokenizer.json", ScratchModel("embedding-gemma").read("tokenizer.json"));
  const std::vector<std::string> texts{"Longer than the window of sixteen tokens, by some way."};
  const auto embed = [&](const std::string& path) { return Embedder(path, exact_load()).embed(texts)[0]; };
  EXPECT_EQ(embed(folder.path()), embed(fixture_path("embedding-gemma")));
  EXPECT_EQ(load_error(folder.path()), "");
  folder.replace("manifest.json", R"("outputSize": 96)", R"("outputSize": 95)");
  EXPECT_THAT(error_of([&] { embed(folder.path()); }),
              testing::HasSubstr("no such tensor has shape [95, 64]"));
}

TEST(RdrrFamilies, AManifestsPlanCountsUnlessTheUserGivesOne) {
  const auto logits = [](const std::string& path, const char* overrides) {
    LoadOptions options = exact_load();
    if (overrides != nullptr) options.settings.push_back({"pipeline.overrides", overrides});
    return Model(path, options).logits(std::vector<int32_t>{5, 6, 7});
  };
  const char* const skip_first = R"([{"layers": [0], "steps": []}])";
  const char* const skip_second = R"([{"layers": [1], "steps": []}])";
  const std::string plain = fixture_path("rdrr-q4k");
  const ScratchModel folder("rdrr-q4k");
  folder.replace("manifest.json", R"("pipeline": null)",
                 fmt::format(R"("pipeline": {{"overrides": {}}})", skip_first));
  EXPECT_NE(logits(folder.path(), nullptr), logits(plain, nullptr));
  EXPECT_EQ(logits(folder.path(), nullptr), logits(plain, skip_first));
  EXPECT_EQ(logits(folder.path(), skip_second), logits(plain, skip_second));
}

}  // namespace
}  // namespace isotone
