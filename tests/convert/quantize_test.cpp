#include "isotone/quantize.h"

#include <gmock/gmock.h>

#include <filesystem>

#include "engine/scratch_folder.h"
#include "fixtures/fixtures.h"
#include "fixtures/scratch_model.h"
#include "isotone/embedder.h"

namespace isotone {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;

const LoadOptions kExact{.settings = {{"engine.device", "cpu"},
                                      {"engine.threads", "1"},
                                      {"engine.quantize", "f32"},
                                      {"kvcache.kvDtype", "f32"}}};

class Quantize : public ::testing::Test {
 protected:
  std::string write(const std::string& model, const std::string& type, int threads = 2) {
    quantize(
        model, path,
        {.type = type, .threads = threads, .overwrite = true, .on_warning = [&](std::string_view warning) {
           warnings.emplace_back(warning);
         }});
    return path;
  }

  ScratchFolder folder;
  std::string path = folder.path("model.gguf");
  std::vector<std::string> warnings;
};

std::vector<float> first_logits(const std::string& path, const LoadOptions& options = kExact) {
  const Model model(path, options);
  std::vector<int32_t> ids = fixture_prompt();
  ids.resize(std::min(20, model.info().context));  // within every window that a file cannot record
  for (int32_t& id : ids) id %= model.info().vocabulary;
  return model.logits(ids);
}

TEST_F(Quantize, EveryFixtureThatGeneratesGivesItsOwnLogitsFromTheFile) {
  int count = 0;
  for (const auto& entry : std::filesystem::directory_iterator("fixtures")) {
    const std::string source = entry.path();
    if (!entry.is_directory() || source.ends_with("__pycache__") ||
        kind_of_model(source) != ModelKind::generator)
      continue;
    const float tolerance = source.starts_with("fixtures/s0") ? 1e-2F : 1e-4F;  // they have the other GELU
    EXPECT_LT(largest_difference(first_logits(write(source, "f32")), first_logits(source)), tolerance)
        << source;
    ++count;
  }
  EXPECT_GT(count, 50);
}

TEST_F(Quantize, AFileHasTheWeightsThatConvertingAtLoadGives) {
  for (const char* type : {"BF16", "Q8_0", "Q4_0", "Q4_K_M", "Q5_K_M", "Q6_K"}) {
    for (const char* source : {"fixtures/rdrr-q4k", "fixtures/qwen3-moe-gguf", "fixtures/gemma2"}) {
      LoadOptions options{.settings = {{"engine.device", "cpu"}, {"engine.threads", "1"}}};
      const std::vector<float> written = first_logits(write(source, type), options);
      options.settings.push_back({"engine.quantize", type});
      // Another order of a head's elements may round a sum differently.
      EXPECT_LT(largest_difference(written, first_logits(source, options)), 0.02) << source << " " << type;
    }
  }
}

TEST_F(Quantize, TheBytesDoNotDependOnThreads) {
  write("fixtures/qwen35-moe", "q8_0", 1);
  const std::string alone = folder.read("model.gguf");
  write("fixtures/qwen35-moe", "q8_0", 5);
  EXPECT_TRUE(folder.read("model.gguf") == alone);
}

TEST_F(Quantize, TheTokenizerTheTemplateAndTheStopsCarryOver) {
  const Model original("fixtures/llama", kExact);
  const Model written(write("fixtures/llama", "f32"), kExact);
  const std::vector<Message> messages{{"user", "Caf\u00e9, 12345\n\n it's"}};
  EXPECT_EQ(written.tokenize_chat(messages), original.tokenize_chat(messages));
  const GenerateOptions options{.max_tokens = 20, .seed = 3};
  EXPECT_EQ(written.chat(messages, options).ids, original.chat(messages, options).ids);
  EXPECT_EQ(load_text(*open_model(path), {}).stop_ids, load_text(*open_model("fixtures/llama"), {}).stop_ids);
  EXPECT_THAT(warnings, ::testing::IsEmpty());
}

TEST_F(Quantize, EmbeddersAndCrossEncodersKeepTheirResults) {
  const std::vector<std::string> texts{"The tide comes in.", "Hello, world"};
  for (const char* source : {"fixtures/bert", "fixtures/embedding-gemma", "fixtures/qwen3-embedder"}) {
    const auto expected = Embedder(source, kExact).embed(texts, {.prompt_name = ""});
    const auto found = Embedder(write(source, "f32"), kExact).embed(texts);
    for (size_t i = 0; i < texts.size(); ++i)
      EXPECT_LT(largest_difference(found[i], expected[i]), 1e-5) << source;
  }
  const char* ranker = "fixtures/bert-cross-encoder";
  EXPECT_EQ(Embedder(write(ranker, "f32"), kExact).score("tide", texts),
            Embedder(ranker, kExact).score("tide", texts));
}

TEST_F(Quantize, WhatTheFileCannotRecordIsAWarningOrAnError) {
  write("fixtures/smollm3", "f16");
  EXPECT_THAT(warnings, Contains(HasSubstr("beyond 24 tokens")));
  write("fixtures/rdrr-q4k", "q8_0");
  EXPECT_THAT(warnings, Contains(HasSubstr("quantised already")));

  const ScratchFolder source;
  std::filesystem::copy("fixtures/llama", source.path());
  std::string config = source.read("config.json");
  source.write("config.json", config.replace(config.find("\"silu\""), 6, "\"relu\""));
  EXPECT_THAT(error_of([&] { write(source.path(), "f16"); }), HasSubstr("operation layer.0.activation"));
}

TEST_F(Quantize, NothingIsLostOrLeftBehind) {
  folder.write("model.gguf", "mine");
  EXPECT_THAT(error_of([&] { quantize("fixtures/llama", path); }), HasSubstr("exists already"));
  EXPECT_THAT(error_of([&] { write(path, "f16"); }), HasSubstr("the model itself"));
  EXPECT_THAT(error_of([&] { write("fixtures/llama", "q9"); }), HasSubstr("q4_k_m"));
  EXPECT_THAT(error_of([&] { quantize("fixtures/llama", folder.path("no/model.gguf")); }),
              HasSubstr("does not exist"));
  const QuantizeOptions stopped{.overwrite = true,
                                .on_progress = [](int64_t, int64_t) { throw Error("stop"); }};
  EXPECT_EQ(error_of([&] { quantize("fixtures/llama", path, stopped); }), "stop");
  EXPECT_EQ(folder.read("model.gguf"), "mine");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
}

}  // namespace
}  // namespace isotone
