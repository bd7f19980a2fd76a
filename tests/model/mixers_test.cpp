#include <gmock/gmock.h>

#include "backend/cpu/cpu.h"
#include "backend/reference/reference.h"
#include "fixtures/fixtures.h"
#include "fixtures/mixer_fixtures.h"
#include "fixtures/scratch_model.h"
#include "formats/checkpoint.h"
#include "model/load_errors.h"

namespace isotone {
namespace {

using enum DType;
using testing::HasSubstr;

const ExecutorOptions kExactOptions{.kv_type = f32, .f32_activations = true};

float error_against(const std::string& fixture, const LoadedModel& model, Executor& executor) {
  return largest_difference(run_fixture_prompt(executor, model.vocabulary), expected_logits(fixture));
}

float reference_error(const std::string& fixture, const Checkpoint& checkpoint) {
  const LoadedModel model = load_model(checkpoint, {});
  return error_against(fixture, model, *make_reference_executor(model.program, kExactOptions));
}

Checkpoint open_fixture(const std::string& name) { return read_checkpoint(fixture_path(name)); }

TEST(Mixers, OnTheReferenceBackendMatchTransformers) {
  for (const std::string& name : mixer_fixtures()) {
    EXPECT_LT(reference_error(name, open_fixture(name)), 1e-3) << name;
  }
}

TEST(Mixers, OnEveryCpuKernelSetMatchTransformersWithTheirStoredTypes) {
  for (const std::string& name : mixer_fixtures()) {
    const LoadedModel model = load_fixture(name, "");
    for (const std::string& kernel_set : usable_cpu_kernel_sets()) {
      ExecutorOptions options = kExactOptions;
      options.kernel_set = kernel_set;
      EXPECT_LT(error_against(name, model, *make_cpu_executor(model.program, options)), 1e-3)
          << name << " on " << kernel_set;
    }
  }
}

TEST(Mixers, QuantizeConvertsExpertsButNeitherRoutersNorConvolutions) {
  int experts = 0;
  const LoadedModel model = load_fixture("qwen35-moe", "q8_0");
  for (const Weight& weight : model.program.weights) {
    if (weight.role == Role::router || weight.role == Role::convolution) {
      EXPECT_EQ(weight.matrix.type(), f32) << weight.name;
    }
    if (weight.role != Role::expert) continue;
    EXPECT_EQ(weight.matrix.type(), q8_0) << weight.name;
    ++experts;
  }
  EXPECT_EQ(experts, 2 * 3 * 3);
}

TEST(Mixers, Mxfp4ExpertsAreConvertedOnlyToFloatTypes) {
  for (const auto& [quantize, type] : {std::pair{"", mxfp4}, {"q4_k_m", mxfp4}, {"bf16", bf16}}) {
    const LoadedModel model = load_fixture("gpt-oss", quantize);
    for (const Weight& weight : model.program.weights) {
      if (weight.role != Role::expert) continue;
      EXPECT_EQ(weight.matrix.type(), weight.matrix.rows() == 1 ? f32 : type) << weight.name;
    }
  }
}

TEST(Mixers, AttentionLayersMayBeListedByNumber) {
  const ScratchModel model("lfm2");
  model.set(R"("layer_types": null, "full_attn_idxs": [1])");
  EXPECT_LT(reference_error("lfm2", *open_model(model.path())), 1e-3);
}

TEST(Mixers, BadSettingsAreNamed) {
  EXPECT_THAT(error_with("mixtral", R"("num_experts_per_tok": 5)"), HasSubstr("num_experts_per_tok is 5"));
  EXPECT_THAT(error_with("mixtral", R"("num_local_experts": 5000)"), HasSubstr("num_local_experts is 5000"));
  EXPECT_THAT(error_with("qwen3-moe", R"("decoder_sparse_step": 0)"), HasSubstr("decoder_sparse_step is 0"));
  EXPECT_THAT(error_with("qwen3-moe", R"("mlp_only_layers": ["a"])"), HasSubstr("mlp_only_layers[0]"));
  EXPECT_THAT(error_with("olmoe", R"("clip_qkv": 8)"), HasSubstr("clip_qkv is 8"));
  EXPECT_THAT(error_with("lfm2", R"("conv_L_cache": 0)"), HasSubstr("conv_L_cache is 0"));
  EXPECT_THAT(error_with("lfm2", R"("layer_types": ["conv", "linear_attention", "conv"])"),
              HasSubstr("layer_types[1]"));
  EXPECT_THAT(error_with("gpt-oss", R"("quantization_config": {"quant_method": "awq"})"),
              HasSubstr("quant_method is \"awq\""));
  const ScratchModel model("qwen35");
  model.replace("config.json", R"("linear_num_value_heads": 4)", R"("linear_num_value_heads": 3)");
  EXPECT_THAT(load_error(*open_model(model.path())), HasSubstr("linear_num_value_heads is 3"));
}

TEST(Mixers, MissingAndMisshapenExpertsAreNamed) {
  const std::string expert = "model.layers.1.block_sparse_moe.experts.3.w2.weight";
  Checkpoint separate = open_fixture("mixtral");
  separate.tensors.erase(expert);
  EXPECT_THAT(load_error(separate), HasSubstr(expert + ", which is missing"));
  EXPECT_THAT(error_with("granite-moe", R"("intermediate_size": 16)"),
              HasSubstr("input_linear.weight has shape [4, 64, 64], but the settings call for [4, 32, 64]"));

  const std::string scales = "model.layers.0.mlp.experts.down_proj_scales";
  Checkpoint packed = open_fixture("gpt-oss");
  packed.tensors.at(scales).unread.bytes = {};
  EXPECT_THAT(load_error(packed), HasSubstr(scales + " must be 256 bytes"));
  packed.tensors.erase(scales);
  EXPECT_THAT(load_error(packed), HasSubstr(scales + ", which is missing"));
}

}  // namespace
}  // namespace isotone
