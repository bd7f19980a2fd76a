#include <gtest/gtest.h>

#include "backend/cpu/cpu.h"
#include "backend/reference/reference.h"
#include "fixtures/fixtures.h"
#include "isotone/error.h"
#include "model/quantize.h"

namespace isotone {
namespace {

using enum DType;

const ExecutorOptions kExact{.kv_type = f32, .f32_activations = true};

TEST(Logits, OfTheReferenceBackendMatchTransformers) {
  for (const char* name : kFixtures) {
    const LoadedModel model = load_fixture(name);
    const auto executor = make_reference_executor(model.program, kExact);
    EXPECT_LT(largest_difference(run_fixture_prompt(*executor, model.vocabulary), expected_logits(name)),
              1e-3)
        << name;
  }
}

TEST(Logits, OfEveryCpuKernelSetMatchTransformers) {
  for (const char* name : kFixtures) {
    const LoadedModel model = load_fixture(name);
    for (const std::string& kernel_set : usable_cpu_kernel_sets()) {
      ExecutorOptions options = kExact;
      options.kernel_set = kernel_set;
      const auto executor = make_cpu_executor(model.program, options);
      EXPECT_LT(largest_difference(run_fixture_prompt(*executor, model.vocabulary), expected_logits(name)),
                1e-3)
          << name << " on " << kernel_set;
    }
  }
}

TEST(Quantize, ChangesLogitsOnlyALittleAtEightBits) {
  const LoadedModel model = load_fixture("gpt2", "Q8_0");
  for (const Weight& weight : model.program.weights) {
    const DType expected = weight.role == Role::position ? f16 : weight.matrix.rows() == 1 ? f32 : q8_0;
    EXPECT_EQ(weight.matrix.type(), expected) << weight.name;
  }
  const auto executor = make_reference_executor(model.program, kExact);
  const float error =
      largest_difference(run_fixture_prompt(*executor, model.vocabulary), expected_logits("gpt2"));
  EXPECT_GT(error, 1e-3);
  EXPECT_LT(error, 0.25);
}

TEST(Quantize, ToF32LeavesNothingNarrow) {
  const LoadedModel model = load_fixture("gpt2-gguf", "f32");
  for (const Weight& weight : model.program.weights) EXPECT_EQ(weight.matrix.type(), f32) << weight.name;
}

TEST(Quantize, AcceptsEveryTypesNameAndRefusesOthers) {
  for (const DTypeInfo& type : kDTypes) {
    EXPECT_EQ(Quantizer(type.name).choose({.part = "up"}, bf16, 512), type.type) << type.name;
  }
  try {
    load_fixture("llama", "q7");
    FAIL();
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), Error::Kind::usage);
  }
}

// The layers are those to which llama-quantize gives six bits in a model of sixteen.
TEST(Quantize, MixesGiveTheHeadAndSomeLayersMoreBits) {
  const Quantizer mix("q4_k_m");
  for (const char* part : {"value", "down"}) {
    std::vector<int> raised;
    for (int layer = 0; layer < 16; ++layer) {
      if (mix.choose({.part = part, .layer = layer, .layers = 16}, bf16, 2048) == q6_k)
        raised.push_back(layer);
    }
    EXPECT_EQ(raised, (std::vector{0, 1, 4, 7, 10, 13, 14, 15}));
  }
  EXPECT_EQ(mix.choose({.part = "head"}, bf16, 2048), q6_k);
  EXPECT_EQ(mix.choose({.part = "embedding"}, bf16, 2048), q4_k);
  EXPECT_EQ(load_fixture("llama", "q4_k_m").program.weights[0].matrix.type(), q8_0);
}

TEST(Quantize, FallsBackToATypeThatFitsTheWidth) {
  EXPECT_EQ(Quantizer("q4_k_m").choose({.part = "up"}, bf16, 960), q5_0);
  EXPECT_EQ(Quantizer("q4_k_m").choose({.part = "up"}, bf16, 100), bf16);
  EXPECT_EQ(Quantizer("q8_0").choose({.part = "up"}, f32, 100), f16);
  for (const std::string& name : quantize_names()) {
    for (const char* part : {"head", "value", "down", "attention_output", "up"}) {
      for (const int columns : {48, 96, 768}) {
        EXPECT_EQ(columns % info(Quantizer(name).choose({.part = part}, f16, columns)).block_values, 0)
            << name;
      }
    }
  }
}

}  // namespace
}  // namespace isotone
