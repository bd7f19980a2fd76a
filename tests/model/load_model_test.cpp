#include <gmock/gmock.h>

#include <map>
#include <set>

#include "backend/reference/reference.h"
#include "fixtures/fixtures.h"
#include "fixtures/gguf_bytes.h"
#include "fixtures/scratch_model.h"
#include "formats/checkpoint.h"
#include "model/load_errors.h"

namespace isotone {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

LoadedModel load(const ScratchModel& model) { return load_model(*open_model(model.path()), {}); }

// `members` replace those of the fixture's config.json.
LoadedModel load_with(const std::string& fixture, const std::string& members) {
  const ScratchModel model(fixture);
  model.set(members);
  return load(model);
}

std::vector<int> windows(const LoadedModel& model) {
  std::vector<int> result;
  for (const Operation& operation : model.program.operations) {
    if (const auto* attention = std::get_if<Attention>(&operation.action))
      result.push_back(attention->window);
  }
  return result;
}

bool head_is_tied(const LoadedModel& model) {
  const std::vector<Operation>& operations = model.program.operations;
  return std::get<Embed>(operations.front().action).table ==
         std::get<Matmul>(operations.back().action).weight;
}

Tensor filled(int64_t rows, int64_t columns, float value) {
  return {.shape = {rows, columns},
          .matrix = Matrix::from_floats(rows, columns, std::vector<float>(rows * columns, value))};
}

TEST(Lowering, PutsOperationsInTheOrderThatBackendsFuse) {
  std::vector<std::string> ids;
  const LoadedModel model = load_fixture("qwen3");
  for (const Operation& operation : model.program.operations) {
    if (operation.id.starts_with("layer.1.")) ids.push_back(operation.id.substr(8));
  }
  const std::vector<std::string> expected{"attention_norm",
                                          "query",
                                          "key",
                                          "value",
                                          "query_norm",
                                          "key_norm",
                                          "query_rope",
                                          "key_rope",
                                          "store_kv",
                                          "attention",
                                          "select_residual",
                                          "select_attention",
                                          "attention_output",
                                          "attention_residual",
                                          "feed_forward_norm",
                                          "gate",
                                          "up",
                                          "activation",
                                          "down",
                                          "feed_forward_residual"};
  EXPECT_EQ(ids, expected);
  EXPECT_EQ(model.program.rotaries.size(), 1);
}

TEST(Lowering, GivesEachWeightItsRoleAndKeepsStoredTypes) {
  std::map<std::string, std::string> weights;
  for (const char* fixture : {"gpt2", "mistral"}) {
    const LoadedModel model = load_fixture(fixture, "");
    for (const Weight& weight : model.program.weights) {
      weights[weight.name] =
          std::string(role_name(weight.role)) + " " + std::string(info(weight.matrix.type()).name);
    }
  }
  EXPECT_EQ(weights["transformer.wte.weight"], "embedding f16");
  EXPECT_EQ(weights["transformer.wpe.weight"], "position f16");
  EXPECT_EQ(weights["transformer.h.0.ln_1.bias"], "norm f32");
  EXPECT_EQ(weights["transformer.h.0.attn.c_attn.weight:key"], "matmul f16");
  EXPECT_EQ(weights["transformer.h.0.attn.c_attn.bias:key"], "matmul f32");
  EXPECT_EQ(weights["lm_head.weight"], "head f16");
}

TEST(Context, IsHardForLearnedPositionsAndExtendedByYarn) {
  const LoadedModel learned = load_fixture("gpt2");
  EXPECT_EQ(learned.context_length, 128);
  EXPECT_TRUE(learned.context_is_hard);
  const LoadedModel yarn = load_fixture("qwen2");
  EXPECT_EQ(yarn.context_length, 4 * 512);
  EXPECT_FALSE(yarn.context_is_hard);
}

TEST(Windows, FollowEachFamilysSettings) {
  EXPECT_THAT(windows(load_fixture("qwen2")), ElementsAre(0, 20, 20));
  EXPECT_THAT(windows(load_with("qwen2", R"("use_sliding_window": false)")), ElementsAre(0, 0, 0));
  EXPECT_THAT(windows(load_fixture("qwen3")), ElementsAre(70, 0));
  EXPECT_THAT(windows(load_with("mistral", R"("sliding_window": null)")), ElementsAre(0, 0));
  EXPECT_THAT(windows(load_with("llama", R"("sliding_window": 5)")), ElementsAre(0, 0));
  const ScratchModel model("mistral");
  model.replace("config.json", "sliding_window", "unrelated");
  EXPECT_THAT(windows(load(model)), ElementsAre(4096, 4096));
}

TEST(Rotary, IsTheSameFromEitherStyleOfConfig) {
  const std::string old_style = R"("rope_parameters": null, "rope_theta": 5000, "rope_scaling": {
      "rope_type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4,
      "original_max_position_embeddings": 128})";
  EXPECT_TRUE(load_with("llama", old_style).program.rotaries == load_fixture("llama").program.rotaries);
  const std::string new_style = R"("rope_scaling": null, "rope_theta": null, "rope_parameters": {
      "rope_type": "yarn", "rope_theta": 20000, "factor": 4})";
  EXPECT_TRUE(load_with("qwen2", new_style).program.rotaries == load_fixture("qwen2").program.rotaries);
}

TEST(Rotary, TakesYarnsMagnitudeFromItsSettings) {
  const auto magnitude = [](const std::string& members) {
    return load_with("qwen2", R"("rope_scaling": {"type": "yarn", )" + members + "}")
        .program.rotaries[0]
        .magnitude;
  };
  EXPECT_FLOAT_EQ(magnitude(R"("factor": 4)"), 1.1386294F);
  EXPECT_FLOAT_EQ(magnitude(R"("factor": 4, "attention_factor": 0.75)"), 0.75F);
  EXPECT_FLOAT_EQ(magnitude(R"("factor": 4, "mscale": 2, "mscale_all_dim": 1)"), 1.2772589F / 1.1386294F);
}

TEST(Head, IsTheEmbeddingUnlessADifferentOneWasSaved) {
  Checkpoint checkpoint = read_checkpoint(fixture_path("llama"));
  EXPECT_TRUE(head_is_tied(load_model(checkpoint, {.quantize = "q8_0"})));
  checkpoint.tensors["lm_head.weight"] = checkpoint.tensors["model.embed_tokens.weight"];
  EXPECT_TRUE(head_is_tied(load_model(checkpoint, {})));
  checkpoint.tensors["lm_head.weight"] = filled(288, 64, 1);
  EXPECT_FALSE(head_is_tied(load_model(checkpoint, {})));
  checkpoint.tensors.erase("model.embed_tokens.weight");
  EXPECT_TRUE(head_is_tied(load_model(checkpoint, {})));
}

TEST(Head, ThatDiffersInOneValueIsUsed) {
  Checkpoint checkpoint = read_checkpoint(fixture_path("llama"));
  std::vector<float> values = checkpoint.tensors["model.embed_tokens.weight"].matrix->read_floats(0, 288);
  const auto is_tied_as = [&](DType type) {
    checkpoint.tensors["lm_head.weight"] = {.shape = {288, 64},
                                            .matrix = Matrix::from_floats(288, 64, values).converted(type)};
    return head_is_tied(load_model(checkpoint, {}));
  };
  EXPECT_TRUE(is_tied_as(DType::f32) && is_tied_as(DType::bf16));
  values[286 * 64 + 63] += 1;
  EXPECT_FALSE(is_tied_as(DType::f32) || is_tied_as(DType::bf16));
}

TEST(Head, AndEmbeddingMayEachBePadded) {
  for (const char* padded : {"lm_head.weight", "model.embed_tokens.weight"}) {
    Checkpoint checkpoint = read_checkpoint(fixture_path("mistral"));
    checkpoint.tensors[padded] = filled(128, 64, 1);
    EXPECT_EQ(load_model(checkpoint, {}).vocabulary, 96);
  }
}

TEST(Tensors, MayLackTheirPrefixAndIncludeKnownBuffers) {
  Checkpoint checkpoint = read_checkpoint(fixture_path("gpt2"));
  Tensors renamed{{"h.0.attn.bias", {.shape = {1, 1, 128, 128}, .type_name = "BOOL"}}};
  for (const auto& [name, tensor] : checkpoint.tensors) renamed[name.substr(name.find('.') + 1)] = tensor;
  checkpoint.tensors = renamed;
  const LoadedModel model = load_model(checkpoint, {});
  const auto executor = make_reference_executor(model.program, {.kv_type = DType::f32});
  EXPECT_LT(largest_difference(run_fixture_prompt(*executor, 96), expected_logits("gpt2")), 1e-3);
}

TEST(Tensors, ThatAreUnusedMissingOrUnreadableAreErrors) {
  Checkpoint checkpoint = read_checkpoint(fixture_path("qwen2-gguf"));
  checkpoint.tensors["cls.weight"] = filled(2, 64, 0);
  EXPECT_THAT(load_error(checkpoint), HasSubstr("tensor cls.weight has no place in a qwen2 model"));
  checkpoint.tensors.erase("blk.1.attn_k.bias");
  EXPECT_THAT(load_error(checkpoint), HasSubstr("tensor blk.1.attn_k.bias, which is missing"));
  checkpoint.tensors["blk.0.ffn_up.weight"] = {.file = "m.gguf", .shape = {96, 64}, .type_name = "iq2_xs"};
  EXPECT_THAT(load_error(checkpoint), HasSubstr("m.gguf: tensor blk.0.ffn_up.weight has type iq2_xs"));
}

TEST(Tensors, ThatHoldRotaryDivisorsMustBePositive) {
  Checkpoint checkpoint = read_checkpoint(fixture_path("llama-gguf"));
  checkpoint.tensors["rope_freqs.weight"].matrix = filled(1, 16, 0).matrix;
  EXPECT_THAT(load_error(checkpoint), HasSubstr("rope_freqs.weight holds 0"));
}

TEST(Settings, ThatDisagreeWithTheWeightsAreErrors) {
  EXPECT_THAT(error_with("llama", R"("num_hidden_layers": 1)"), HasSubstr("model.layers.1."));
  EXPECT_THAT(error_with("llama", R"("num_hidden_layers": 3)"), HasSubstr("model.layers.2."));
  EXPECT_THAT(error_with("llama", R"("intermediate_size": 128)"),
              HasSubstr("gate_proj.weight has shape [96, 64], but the settings call for [128, 64]"));
  EXPECT_THAT(error_with("llama", R"("vocab_size": 300)"), HasSubstr("call for [300, 64]"));
  EXPECT_THAT(error_with("mistral", R"("vocab_size": 90)"), HasSubstr("call for [90, 64]"));
  EXPECT_THAT(error_with("llama", R"("tie_word_embeddings": false)"),
              HasSubstr("lm_head.weight, which is missing"));
  EXPECT_THAT(error_with("llama-linear", R"("mlp_bias": false)"), HasSubstr("down_proj.bias has no place"));
  EXPECT_THAT(error_with("gpt2", R"("n_positions": 256)"), HasSubstr("wpe.weight has shape [128, 64]"));
}

TEST(Settings, ThatAreInvalidOrUnsupportedNameTheirKey) {
  const std::vector<std::array<const char*, 3>> cases{
      {"llama", R"("hidden_size": "64")", R"(config.json: hidden_size is "64")"},
      {"llama", R"("hidden_size": null)", "hidden_size is null"},
      {"llama", R"("num_hidden_layers": 1e12)", "num_hidden_layers is"},
      {"llama", R"("num_attention_heads": 0)", "num_attention_heads is 0"},
      {"llama", R"("num_key_value_heads": 3)", "a multiple of the 3 key-value heads"},
      {"llama", R"("head_dim": 31)", "head_dim is 31"},
      {"llama", R"("rms_norm_eps": -1)", "rms_norm_eps is -1"},
      {"llama", R"("hidden_act": "mish")", R"(hidden_act is "mish")"},
      {"llama", R"("quantization_config": {"bits": 4})", "quantised safetensors are not supported"},
      {"llama", R"("partial_rotary_factor": 0.5)", "partial_rotary_factor is 0.5"},
      {"llama", R"("rope_scaling": {"type": "dynamic", "factor": 2})", R"(rope_scaling.type is "dynamic")"},
      {"llama", R"("rope_scaling": 2)", "rope_scaling is 2"},
      {"llama", R"("rope_parameters": {"full_attention": {}})", "rope_parameters.full_attention"},
      {"llama-linear", R"("rope_scaling": {"type": "linear"})", "rope_scaling.factor is missing"},
      {"llama-linear", R"("rope_scaling": {"factor": 2})", "rope_scaling.factor is 2"},
      {"qwen3", R"("layer_types": ["full_attention"])", "a list of 2 is needed"},
      {"qwen3", R"("layer_types": ["full_attention", "linear_attention"])", "layer_types[1]"},
      {"qwen3", R"("use_sliding_window": false)", "the sliding window is off"},
      {"gpt2", R"("n_head": 3)", "n_head is 3"},
      {"gpt2", R"("scale_attn_by_inverse_layer_idx": true)", "only false is supported"},
  };
  for (const auto& [fixture, members, message] : cases)
    EXPECT_THAT(error_with(fixture, members), HasSubstr(message));
  EXPECT_EQ(error_with("llama", R"("partial_rotary_factor": 1.0, "quantization_config": null, "notes": [1])"),
            "");
}

TEST(Settings, OfAGgufThatAreUnsupportedNameTheirKey) {
  const ScratchModel model("llama-gguf");
  model.replace("model.gguf", GgufBytes::string("llama.attention.value_length") + bytes_of(4) + bytes_of(32),
                GgufBytes::string("llama.attn_logit_softcapping") + bytes_of(6) + bytes_of(50.0F));
  EXPECT_THAT(error_of([&] { load(model); }), HasSubstr("model.gguf: llama.attn_logit_softcapping is 50"));
}

TEST(Family, ThatIsUnsupportedIsNamedWithTheSupportedOnes) {
  EXPECT_THAT(
      error_with("llama", R"("model_type": "mamba")"),
      AllOf(HasSubstr(R"(model_type is "mamba")"),
            HasSubstr("one of these: bert, gemma2, gemma3_text, gemma3, gemma4_text, gemma4, "
                      "gemma4_unified_text, gemma4_unified, gpt2, gpt_oss, granite, granitemoe, lfm2, "
                      "lfm2_vl, lfm2_moe, lfm3, lfm3_vl, llama, mistral, mixtral, olmoe, phi3, qwen2, qwen3, "
                      "qwen3_5, qwen3_5_text, qwen3_5_moe, qwen3_5_moe_text, qwen3_moe, smollm3")));
  const ScratchModel model;
  model.write("m.gguf", GgufBytes().text("general.architecture", "rwkv6").finish());
  EXPECT_THAT(error_of([&] { load(model); }), HasSubstr(R"(general.architecture is "rwkv6")"));
}

TEST(Folder, WithoutConfigOrWeightsSaysWhichItLacks) {
  const ScratchModel model("llama");
  const std::string config = model.read("config.json");
  model.remove("config.json");
  EXPECT_THAT(error_of([&] { load(model); }), HasSubstr("has no config.json"));
  model.remove("model.safetensors");
  model.write("config.json", config);
  model.write("pytorch_model.bin", "PK");
  EXPECT_THAT(error_of([&] { load(model); }), HasSubstr("pytorch_model.bin"));
}

TEST(Damage, ByTruncationIsAlwaysAnErrorThatNamesTheFile) {
  std::mt19937 random(1);
  for (const auto& [fixture, name] :
       {std::pair{"qwen2-gguf", "model.gguf"}, {"mistral", "model.safetensors"}}) {
    const ScratchModel model(fixture);
    const std::string whole = model.read(name);
    for (int trial = 0; trial < 100; ++trial) {
      const size_t kept = random() % (trial % 2 == 0 ? 3000 : whole.size());
      model.write(name, whole.substr(0, kept));
      EXPECT_THAT(error_of([&] { load(model); }), HasSubstr(name)) << kept << " bytes";
    }
  }
}

TEST(Damage, ToAHeaderGivesAnErrorOrAModelWhoseWeightsCanBeRead) {
  std::mt19937 random(2);
  const std::vector<std::tuple<const char*, const char*, size_t>> headers{{"llama-gguf", "model.gguf", 7000},
                                                                          {"gpt2-gguf", "model.gguf", 2000},
                                                                          {"gpt2", "model.safetensors", 2600},
                                                                          {"qwen2", "config.json", 500}};
  for (const auto& [fixture, name, length] : headers) {
    const ScratchModel model(fixture);
    const std::string whole = model.read(name);
    std::set<std::string> errors;
    for (int trial = 0; trial < 100; ++trial) {
      std::string damaged = whole;
      char& byte = damaged[random() % std::min(length, whole.size())];
      byte = static_cast<char>(trial % 2 == 0 ? byte ^ (1 << random() % 8) : random());
      model.write(name, damaged);
      errors.insert(error_of([&] {
        const LoadedModel loaded = load(model);
        for (const Weight& weight : loaded.program.weights)
          weight.matrix.read_floats(weight.matrix.rows() - 1, 1);
        if (trial % 4 == 0) load_text(*open_model(model.path()), {});
      }));
    }
    EXPECT_GT(errors.size(), 10) << fixture;
  }
}

}  // namespace
}  // namespace isotone
