#include "isotone/embedder.h"

#include <cstring>

#include "backend/cuda/cuda.h"
#include "fixtures/scratch_model.h"

namespace isotone {
namespace {

using testing::HasSubstr;
using Texts = std::vector<std::string>;
using Vectors = std::vector<std::vector<float>>;

constexpr std::string_view kQuery = "Who asks?";

// The third is longer than a cache block, and than a window.
Texts fixture_texts() {
  Texts texts(1);
  const MappedFile file("fixtures/texts.txt");
  for (const char c : file.text()) {
    if (c == '\n') {
      texts.emplace_back();
    } else {
      texts.back() += c;
    }
  }
  texts.pop_back();
  return texts;
}

// What sentence-transformers gives for those texts, one row after another.
std::vector<float> expected_of(const std::string& name) {
  const MappedFile file("fixtures/" + name + "/expected.npy");
  const std::string_view data = file.text().substr(file.text().find('\n') + 1);
  std::vector<float> values(data.size() / sizeof(float));
  std::memcpy(values.data(), data.data(), data.size());
  return values;
}

Embedder load_embedder(const std::string& name, std::vector<Setting> settings = {}) {
  settings.insert(settings.begin(), {{"engine.device", "cpu"}, {"engine.threads", "1"}});
  return Embedder(name.starts_with('/') ? name : "fixtures/" + name, {.settings = std::move(settings)});
}

// The CPU, and a GPU if there is one.
std::vector<std::string> fast_devices() {
  return why_no_gpu().empty() ? std::vector<std::string>{"cpu", "cuda"} : std::vector<std::string>{"cpu"};
}

class EachEmbedder : public testing::TestWithParam<const char*> {};

TEST_P(EachEmbedder, MatchesSentenceTransformers) {
  std::vector<std::string> devices = fast_devices();
  devices.emplace_back("reference");
  for (const std::string& device : devices) {
    const Embedder embedder = load_embedder(
        GetParam(), {{"engine.device", device}, {"engine.quantize", "f32"}, {"kvcache.kvDtype", "f32"}});
    std::vector<float> values;
    for (const auto& row : embedder.embed(fixture_texts()))
      values.insert(values.end(), row.begin(), row.end());
    EXPECT_THAT(values, testing::Pointwise(testing::FloatNear(2e-5F), expected_of(GetParam()))) << device;
  }
}

TEST_P(EachEmbedder, GivesTheSameBitsAloneOrTogetherForAnyThreadsAndChunk) {
  const Texts texts = fixture_texts();
  for (const std::string& device : fast_devices()) {
    const auto with = [&](const char* threads, const char* chunk) {
      return load_embedder(GetParam(), {{"engine.device", device},
                                        {"engine.threads", threads},
                                        {"engine.chunk", chunk},
                                        {"generation.embeddingMode", "mean"}});
    };
    const Embedder embedder = with("1", "512");
    const Vectors together = embedder.embed(texts);
    for (size_t index = texts.size(); index-- > 0;) {
      EXPECT_EQ(embedder.embed(std::span(texts).subspan(index, 1))[0], together[index]) << device << index;
    }
    EXPECT_EQ(with("3", "23").embed(texts), together) << device;
  }
}

INSTANTIATE_TEST_SUITE_P(Fixtures, EachEmbedder,
                         testing::Values("bert", "bert-gguf", "qwen3-embedder", "embedding-gemma",
                                         "embedding-gemma-gguf"));

TEST(Embedder, KeepsTheRecurrentStatesOfItsTextsApart) {
  const Texts texts = fixture_texts();
  for (const char* name : {"qwen35-moe", "lfm3"}) {
    const ScratchModel model(name);
    model.write("tokenizer.json", ScratchModel("bert").read("tokenizer.json"));
    const Vectors together = load_embedder(model.path()).embed(texts);
    EXPECT_NE(together[0], together[1]) << name;
    // A chunk this short takes each text alone, and the long one in several steps.
    EXPECT_EQ(load_embedder(model.path(), {{"engine.chunk", "9"}}).embed(texts), together) << name;
  }
}

TEST(Embedder, TakesMoreTextsThanFitInAStep) {
  const Embedder embedder = load_embedder("bert");
  EXPECT_EQ(embedder.embed(Texts(70, "a")), Vectors(70, embedder.embed(Texts{"a"})[0]));
}

TEST(Embedder, PoolsADecodersLastTokenUnlessToldOtherwise) {
  const auto embed = [](const char* mode, const char* text) {
    return load_embedder("llama", {{"generation.embeddingMode", mode}}).embed(Texts{text})[0];
  };
  const std::vector<float> first = embed("last", "x");
  const std::vector<float> second = embed("last", "xy");
  EXPECT_NE(first, second);
  EXPECT_EQ(load_embedder("llama").embed(Texts{"xy"})[0], second);
  EXPECT_EQ(embed("cls", "xy"), first);
  const std::vector<float> mean = embed("mean", "xy");
  for (size_t i = 0; i < mean.size(); ++i) EXPECT_FLOAT_EQ(mean[i], (first[i] + second[i]) / 2);
}

TEST(Embedder, RefusesALongTextUnlessAskedToCutIt) {
  std::string warning;
  const Embedder embedder("fixtures/bert", {.on_warning = [&](std::string_view text) { warning = text; }});
  const Texts texts{"a", std::string(119, '.')};
  EXPECT_THAT(
      error_of([&] { embedder.embed(texts); }),
      testing::AllOf(HasSubstr("text 2 (\"..."), HasSubstr("has 121 tokens, but the context is 120")));
  EXPECT_EQ(embedder.embed(texts, {.truncate = true}), embedder.embed(Texts{"a", std::string(118, '.')}));
  EXPECT_EQ(warning, "cut 1 of 2 texts to 120 tokens");
  EXPECT_EQ(load_embedder("bert", {{"kvcache.maxSeqLen", "128"}}).embed(texts).size(), 2U);
}

TEST(Embedder, PutsTheModelsPromptBeforeEachText) {
  const ScratchModel model("bert");
  model.write("config_sentence_transformers.json",
              R"({"prompts": {"query": "q, ", "document": "d, "}, "default_prompt_name": "document"})");
  const Embedder embedder = load_embedder(model.path());
  const Texts text{"hello"};
  const Vectors expected = load_embedder("bert").embed(Texts{"d, hello", "q, hello", "hello"});
  EXPECT_EQ(embedder.embed(text)[0], expected[0]);
  EXPECT_EQ(embedder.embed(text, {.prompt_name = "query"})[0], expected[1]);
  EXPECT_EQ(embedder.embed(text, {.prompt_name = ""})[0], expected[2]);
  EXPECT_THAT(error_of([&] { embedder.embed(text, {.prompt_name = "x"}); }),
              HasSubstr("it has document, query"));
}

TEST(Embedder, ReadsNormsByTheirOlderNames) {
  const ScratchModel model("bert");
  model.replace("model.safetensors", "LayerNorm.weight\"", "LayerNorm.gamma\" ");
  model.replace("model.safetensors", "LayerNorm.bias", "LayerNorm.beta");
  EXPECT_EQ(load_embedder(model.path()).embed(Texts{"a"}), load_embedder("bert").embed(Texts{"a"}));
}

TEST(Embedder, NamesTheSettingThatItCannotFollow) {
  const auto error_after = [](const std::string& file, const std::string& from, const std::string& to) {
    const ScratchModel model("embedding-gemma");
    model.replace(file, from, to);
    return error_of([&] { load_embedder(model.path()); });
  };
  EXPECT_THAT(error_after("1_Pooling/config.json", "mean_tokens", "max_tokens"),
              HasSubstr("pooling_mode_max_tokens"));
  EXPECT_THAT(error_after("modules.json", "models.Normalize", "models.Router"), HasSubstr("Router"));
  EXPECT_THAT(error_after("modules.json", "2_Dense", "../2_Dense"), HasSubstr("a folder beside it"));
  EXPECT_THAT(error_after("modules.json", "2_Dense", "9_Dense"), HasSubstr("which is missing"));
  EXPECT_THAT(error_after("2_Dense/config.json", "96", "97"), HasSubstr("shape [97, 64]"));
  EXPECT_THAT(error_after("2_Dense/config.json", "Identity", "Mish"), HasSubstr("activation_function"));
}

TEST(CrossEncoder, MatchesSentenceTransformersAloneOrTogether) {
  const Texts documents = fixture_texts();
  for (const std::string& device : fast_devices()) {
    const Embedder embedder =
        load_embedder("bert-cross-encoder",
                      {{"engine.device", device}, {"engine.quantize", "f32"}, {"kvcache.kvDtype", "f32"}});
    const std::vector<float> scores = embedder.score(kQuery, documents);
    EXPECT_THAT(scores, testing::Pointwise(testing::FloatNear(1e-5F), expected_of("bert-cross-encoder")))
        << device;
    EXPECT_EQ(embedder.score(kQuery, Texts{documents[3]})[0], scores[3]) << device;
  }
}

TEST(CrossEncoder, CutsTheLongerTextFirst) {
  const Embedder embedder = load_embedder("bert-cross-encoder", {{"kvcache.maxSeqLen", "8"}});
  EXPECT_THAT(error_of([&] { embedder.score("a", Texts{"bcdef"}); }),
              HasSubstr("9 tokens, but the context is 8"));
  EXPECT_EQ(embedder.score("a", Texts{"bcdef"}, {.truncate = true}), embedder.score("a", Texts{"bcde"}));
  EXPECT_EQ(embedder.score("abcdef", Texts{"ghij"}, {.truncate = true}), embedder.score("abc", Texts{"gh"}));
}

TEST(Embedder, AndModelEachSayWhatAModelIsFor) {
  EXPECT_THAT(error_of([] { load_embedder("bert-cross-encoder").embed(Texts{"a"}); }),
              HasSubstr("use `isotone rerank`"));
  EXPECT_THAT(error_of([] { load_embedder("bert").score("a", Texts{"b"}); }),
              HasSubstr("use a cross-encoder"));
  EXPECT_THAT(error_of([] { load_embedder("mistral"); }), HasSubstr("has no tokenizer.json"));
  EXPECT_THAT(error_of([] { load_embedder("llama").embed(Texts{""}); }), HasSubstr("has no tokens"));
  for (const std::string name : {"bert", "embedding-gemma"}) {
    EXPECT_THAT(error_of([&] { const Model model("fixtures/" + name); }), HasSubstr("use `isotone embed`"));
  }
}

}  // namespace
}  // namespace isotone
