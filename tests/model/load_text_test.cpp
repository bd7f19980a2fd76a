#include <gmock/gmock.h>

#include "fixtures/fixtures.h"
#include "fixtures/gguf_bytes.h"
#include "fixtures/scratch_model.h"

namespace isotone {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Texts = std::map<std::string, std::string>;
using Numbers = std::map<std::string, double>;

LoadedText text_of(const std::string& path) { return load_text(*open_model(path), {}); }

GgufBytes sentence_piece_vocabulary() {
  return GgufBytes()
      .text("general.architecture", "unheard-of")
      .text("tokenizer.ggml.model", "llama")
      .texts("tokenizer.ggml.tokens", {"<unk>", "<s>", "</s>", "<done>", "\u2581", "a"})
      .numbers("tokenizer.ggml.scores", {0, 0, 0, 0, -1, -2})
      .numbers("tokenizer.ggml.token_type", {2, 3, 3, 3, 1, 1});
}

LoadedText text_of(const GgufBytes& gguf, const TokenizerOptions& options = {}) {
  const ScratchModel model;
  model.write("m.gguf", gguf.finish());
  return load_text(*open_model(model.path("m.gguf")), options);
}

TEST(Text, IsTheSameFromAFolderAndFromItsGguf) {
  const LoadedText folder = text_of(fixture_path("llama"));
  const LoadedText gguf = text_of(fixture_path("llama-gguf"));
  for (const LoadedText* text : {&folder, &gguf}) {
    EXPECT_EQ(text->special_tokens,
              (Texts{{"bos_token", "<|endoftext|>"}, {"eos_token", "<|im_end|>"}, {"pad_token", "<|pad|>"}}));
    EXPECT_EQ(text->bos_id, 0);
    EXPECT_EQ(text->eos_id, 2);
    EXPECT_EQ(text->pad_id, 3);
    EXPECT_THAT(text->stop_ids, ElementsAre(0, 2));
    EXPECT_FALSE(text->add_bos || text->add_eos);
    EXPECT_TRUE(text->sampling.empty());
  }
  EXPECT_THAT(folder.chat_templates.at("default"), HasSubstr("<|im_start|>"));
  EXPECT_EQ(folder.chat_templates, gguf.chat_templates);
  EXPECT_EQ(folder.tokenizer->encode("the user<|im_end|>"), gguf.tokenizer->encode("the user<|im_end|>"));
}

TEST(Text, NeedsOnlyTheTokenizerInAFolder) {
  const ScratchModel model;
  model.write("tokenizer.json", ScratchModel("llama").read("tokenizer.json"));
  const LoadedText text = text_of(model.path());
  EXPECT_EQ(text.tokenizer->size(), 288);
  EXPECT_THAT(text.stop_ids, ElementsAre(0, 2));
  EXPECT_TRUE(text.chat_templates.empty());
}

TEST(Text, WithoutAReadableTokenizerSaysWhy) {
  const ScratchModel model("mistral");
  const LoadedText text = text_of(model.path());
  EXPECT_FALSE(text.tokenizer);
  EXPECT_THAT(text.why_no_tokenizer, HasSubstr("has no tokenizer.json"));
  EXPECT_THAT(text.stop_ids, ElementsAre(2));
  model.write("tokenizer.model", "x");
  EXPECT_THAT(text_of(model.path()).why_no_tokenizer, HasSubstr("its tokenizer is in tokenizer.model"));
  EXPECT_THAT(text_of(fixture_path("gpt2-gguf")).why_no_tokenizer, HasSubstr("has no vocabulary"));
  model.write("tokenizer.json", "version https://git-lfs.github.com/spec/v1\n");
  EXPECT_THAT(error_of([&] { text_of(model.path()); }),
              HasSubstr("tokenizer.json: this is a Git LFS pointer"));
}

TEST(Text, KeepsTheErrorOfAnUnsupportedTokenizerForLater) {
  const ScratchModel model("llama");
  model.replace("tokenizer.json", "BPE", "Unigram");
  const LoadedText folder = text_of(model.path());
  EXPECT_TRUE(folder.tokenizer_failed && !folder.tokenizer);
  EXPECT_THAT(folder.why_no_tokenizer, HasSubstr("Unigram"));
  EXPECT_THAT(folder.stop_ids, ElementsAre(2));
  const LoadedText gguf =
      text_of(GgufBytes().text("tokenizer.ggml.model", "t5").texts("tokenizer.ggml.tokens", {"a"}));
  EXPECT_TRUE(gguf.tokenizer_failed && !gguf.tokenizer);
  EXPECT_THAT(gguf.why_no_tokenizer, HasSubstr("t5"));
}

TEST(Text, WarnsOfAGgufThatDoesNotSayHowToSplitWords) {
  GgufBytes gguf = GgufBytes().text("tokenizer.ggml.model", "gpt2").texts("tokenizer.ggml.tokens", {"a"});
  EXPECT_THAT(text_of(gguf).warnings, ElementsAre(HasSubstr("has no tokenizer.ggml.pre")));
  EXPECT_TRUE(text_of(gguf.text("tokenizer.ggml.pre", "default")).warnings.empty());
  EXPECT_TRUE(text_of(sentence_piece_vocabulary()).warnings.empty());
}

TEST(ChatTemplates, ComeFromFilesBeforeTheConfig) {
  const ScratchModel model;
  model.write("chat_template.json", R"({"chat_template": "old"})");
  EXPECT_EQ(text_of(model.path()).chat_templates, (Texts{{"default", "old"}}));
  model.write("tokenizer_config.json", R"({"chat_template": "one"})");
  EXPECT_EQ(text_of(model.path()).chat_templates, (Texts{{"default", "one"}}));
  model.write("tokenizer_config.json", R"({"chat_template": [{"name": "default", "template": "a"},
                                                             {"name": "rag", "template": "b"}]})");
  EXPECT_EQ(text_of(model.path()).chat_templates, (Texts{{"default", "a"}, {"rag", "b"}}));
  model.write("chat_template.jinja", "\xEF\xBB\xBFx\r\ny");
  model.write("additional_chat_templates/tool_use.jinja", "z");
  EXPECT_EQ(text_of(model.path()).chat_templates, (Texts{{"default", "x\ny"}, {"tool_use", "z"}}));
}

TEST(SpecialTokens, MayBeObjectsOrInTheOlderFile) {
  const ScratchModel model("llama");
  model.write("tokenizer_config.json",
              R"({"bos_token": {"content": "<|im_start|>"}, "add_bos_token": true})");
  model.write("special_tokens_map.json", R"({"bos_token": "<|pad|>", "unk_token": "<|endoftext|>"})");
  const LoadedText text = text_of(model.path());
  EXPECT_EQ(text.bos_id, 1);
  EXPECT_TRUE(text.add_bos);
  EXPECT_EQ(
      text.special_tokens,
      (Texts{{"bos_token", "<|im_start|>"}, {"eos_token", "<|im_end|>"}, {"unk_token", "<|endoftext|>"}}));
}

TEST(SpecialTokens, AreAddedAsThePostProcessorSays) {
  const ScratchModel model("llama");
  model.set(R"("post_processor": {"type": "TemplateProcessing",
      "single": [{"SpecialToken": {"id": "<|im_start|>", "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}],
      "pair": [], "special_tokens": {"<|im_start|>": {"id": "<|im_start|>", "ids": [1], "tokens": ["<|im_start|>"]}}})",
            "tokenizer.json");
  const LoadedText text = text_of(model.path());
  EXPECT_TRUE(text.add_bos);
  EXPECT_FALSE(text.add_eos);
  EXPECT_EQ(text.bos_id, 1);
}

TEST(StopIds, IncludeTheEndOfATurnButNotOfAMessageWithinOne) {
  const auto stops = [](const std::string& first, const std::string& second, const std::string& third) {
    return text_of(GgufBytes()
                       .text("tokenizer.ggml.model", "llama")
                       .texts("tokenizer.ggml.tokens", {first, second, third})
                       .numbers("tokenizer.ggml.token_type", {3, 3, 3}))
        .stop_ids;
  };
  EXPECT_THAT(stops("<|user|>", "<|end|>", "<|assistant|>"), ElementsAre(1));
  EXPECT_THAT(stops("<|return|>", "<|end|>", "<|call|>"), ElementsAre(0, 2));
  EXPECT_THAT(stops("<|turn>", "<turn|>", "<|tool_response>"), ElementsAre(1, 2));
}

TEST(StopIds, JoinEveryFilesAndSkipIdsThatDoNotExist) {
  const ScratchModel model("llama");
  model.write("tokenizer_config.json", "{}");
  model.set(R"("eos_token_id": [9, 50256], "pad_token_id": -1)", "generation_config.json");
  model.set(R"("eos_token_id": 7, "pad_token_id": 40)");
  const LoadedText text = text_of(model.path());
  EXPECT_THAT(text.stop_ids, ElementsAre(0, 2, 7, 9));
  EXPECT_FALSE(text.pad_id) << "40 is a letter";
  EXPECT_TRUE(text_of(fixture_path("gpt2")).stop_ids.empty());
}

TEST(Sampling, ComesFromTheGenerationConfig) {
  const ScratchModel model("llama");
  const std::string file = "generation_config.json";
  model.set(R"("do_sample": true, "temperature": 0.6, "top_k": 20, "top_p": 0.9, "repetition_penalty": 1.05)",
            file);
  EXPECT_EQ(text_of(model.path()).sampling,
            (Numbers{{"temperature", 0.6}, {"topK", 20}, {"topP", 0.9}, {"repetitionPenalty", 1.05}}));
  model.set(R"("do_sample": false)", file);
  EXPECT_EQ(text_of(model.path()).sampling.at("temperature"), 0);
  model.set(R"("top_p": 90)", file);
  EXPECT_THAT(error_of([&] { text_of(model.path()); }), HasSubstr("generation_config.json: top_p is 90"));
}

TEST(VocabularyOnlyGguf, GivesItsSettings) {
  const LoadedText text = text_of(sentence_piece_vocabulary()
                                      .integer("tokenizer.ggml.eot_token_id", 3)
                                      .text("tokenizer.chat_template", "a")
                                      .text("tokenizer.chat_template.tool_use", "b")
                                      .texts("tokenizer.chat_templates", {"tool_use"})
                                      .number("general.sampling.top_p", 0.95F)
                                      .integer("general.sampling.top_k", -1)
                                      .integer("general.sampling.penalty_last_n", 64));
  EXPECT_TRUE(text.add_bos);
  EXPECT_EQ(text.bos_id, 1);
  EXPECT_THAT(text.stop_ids, ElementsAre(2, 3));
  EXPECT_EQ(text.chat_templates, (Texts{{"default", "a"}, {"tool_use", "b"}}));
  EXPECT_EQ(text.sampling, (Numbers{{"topP", 0.95}, {"topK", 0}, {"repetitionPenaltyWindow", 64}}));
  EXPECT_FALSE(text_of(sentence_piece_vocabulary().boolean("tokenizer.ggml.add_bos_token", false)).add_bos);
}

TEST(VocabularyOnlyGguf, AddsASpaceAsTheCallerOrElseTheFileSays) {
  const GgufBytes without = sentence_piece_vocabulary().boolean("tokenizer.ggml.add_space_prefix", false);
  EXPECT_THAT(text_of(sentence_piece_vocabulary()).tokenizer->encode("a"), ElementsAre(4, 5));
  EXPECT_THAT(text_of(without).tokenizer->encode("a"), ElementsAre(5));
  EXPECT_THAT(text_of(without, {.add_space_prefix = true}).tokenizer->encode("a"), ElementsAre(4, 5));
}

TEST(Text, AGgufNamesItsSuppressedTokens) {
  EXPECT_THAT(text_of(sentence_piece_vocabulary().numbers("tokenizer.ggml.suppress_tokens", {5, 3, 5, 6, -1}))
                  .suppressed_ids,
              ElementsAre(3, 5));
}

TEST(Text, AnEarlyGemma4GgufStillAddsBosAndStopsAtEos) {
  const LoadedText text =
      text_of(GgufBytes()
                  .text("tokenizer.ggml.model", "gemma4")
                  .texts("tokenizer.ggml.tokens", {"<eos>", "<bos>", "<turn|>", "a", "aa"})
                  .texts("tokenizer.ggml.merges", {"a a"})
                  .numbers("tokenizer.ggml.token_type", {1, 3, 3, 1, 1})
                  .integer("tokenizer.ggml.bos_token_id", 1)
                  .integer("tokenizer.ggml.eos_token_id", 2)
                  .boolean("tokenizer.ggml.add_bos_token", false));
  EXPECT_TRUE(text.add_bos);
  EXPECT_THAT(text.stop_ids, ElementsAre(0, 2));
}

}  // namespace
}  // namespace isotone
