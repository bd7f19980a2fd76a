#include "hub/selection.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "hub/hub.h"
#include "isotone/error.h"

namespace isotone {
namespace {

using Paths = std::vector<std::string>;

Selection select_from(std::string_view name, const Paths& paths, bool weights = true) {
  std::vector<HubFile> files;
  for (const std::string& path : paths) files.push_back({.path = path});
  return select_files(HubName::parse(name).value(), files, weights);
}

Paths paths_of(const Selection& selection) {
  Paths paths;
  for (const HubFile& file : selection.files) paths.push_back(file.path);
  std::sort(paths.begin(), paths.end());
  return paths;
}

testing::AssertionResult is_refused(std::string_view name, const Paths& paths, std::string_view phrase) {
  try {
    return testing::AssertionFailure() << "selected " << select_from(name, paths).files.size() << " files";
  } catch (const Error& error) {
    if (std::string_view(error.what()).find(phrase) != std::string_view::npos)
      return testing::AssertionSuccess();
    return testing::AssertionFailure() << error.what();
  }
}

TEST(HubName, IsTwoWordsAndPerhapsATag) {
  for (const char* name : {"a/b", "Owner-1/model_2.5-7B", "a/b:Q4_K_M", "a/b:file.gguf"}) {
    EXPECT_TRUE(is_hub_name(name)) << name;
  }
  for (const char* name : {"", "a", "a/", "/b", "a/b/c", "./b", "../b", "a/..", "a/b:", "a/b:c/d", "a b/c",
                           "a--b/c", "a-/b", "~/b", "a/b?c", "https://a/b", "a/é"}) {
    EXPECT_FALSE(is_hub_name(name)) << name;
  }
}

TEST(Selection, TakesTheModulesOfAnEmbedder) {
  const Paths needed = {"1_Pooling/config.json",
                        "2_Dense/config.json",
                        "2_Dense/model.safetensors",
                        "config.json",
                        "config_sentence_transformers.json",
                        "model.safetensors",
                        "modules.json",
                        "sentence_bert_config.json"};
  Paths all = {"2_Dense/pytorch_model.bin", "onnx/config.json", "12/config.json"};
  all.insert(all.end(), needed.begin(), needed.end());
  EXPECT_EQ(paths_of(select_from("a/b", all)), needed);
}

TEST(Selection, TakesShardsAndSettingsButNoSecondCopyOfTheWeights) {
  const Paths needed = {"additional_chat_templates/tool_use.jinja",
                        "config.json",
                        "model-00001-of-00002.safetensors",
                        "model-00002-of-00002.safetensors",
                        "model.safetensors.index.json",
                        "tokenizer.json"};
  Paths all = {"README.md", "consolidated.safetensors", "original/model.safetensors", "m-Q4_K_M.gguf"};
  all.insert(all.end(), needed.begin(), needed.end());
  EXPECT_EQ(paths_of(select_from("a/b", all)), needed);
  EXPECT_EQ(select_from("a/b", all).entry, "");
  EXPECT_EQ(paths_of(select_from("a/b", all, /*weights=*/false)), (Paths{needed[0], needed[1], needed[5]}));
}

TEST(Selection, MatchesATagAsAWholeWordInAnyCase) {
  const Paths all = {"m-BF16.gguf",   "m-f16.gguf",         "mmproj-F16.gguf", "m.Q4_K.gguf",
                     "m.Q4_K_M.gguf", "m.Q4_K_M-imat.gguf", "m-IQ4_NL.gguf",   "Q6_K/model.gguf"};
  EXPECT_EQ(select_from("a/b:F16", all).entry, "m-f16.gguf");
  EXPECT_EQ(select_from("a/b:q4_k", all).entry, "m.Q4_K.gguf");
  EXPECT_EQ(select_from("a/b:Q4_K_M", all).entry, "m.Q4_K_M.gguf");
  EXPECT_EQ(select_from("a/b:Q6_K", all).entry, "Q6_K/model.gguf");
  EXPECT_EQ(select_from("a/b:m.Q4_K_M-imat.gguf", all).entry, "m.Q4_K_M-imat.gguf");
  EXPECT_TRUE(is_refused("a/b:Q4_NL", all, "m-IQ4_NL"));
}

TEST(Selection, TakesEveryPartOfASplitGgufAndOpensTheFirst) {
  const Paths parts = {"Q8_0/m-Q8_0-00001-of-00002.gguf", "Q8_0/m-Q8_0-00002-of-00002.gguf"};
  const Selection selection = select_from("a/b:Q8_0", {parts[1], "m-Q4_0.gguf", parts[0]});
  EXPECT_EQ(paths_of(selection), parts);
  EXPECT_EQ(selection.entry, parts[0]);
  EXPECT_TRUE(is_refused("a/b:Q8_0", {parts[0]}, "one of 2 parts"));
}

TEST(Selection, WithoutATagPrefersFourBitsOrTheOnlyFile) {
  EXPECT_EQ(select_from("a/b", {"config.json", "m-Q8_0.gguf", "m-Q4_K_M.gguf"}).entry, "m-Q4_K_M.gguf");
  EXPECT_EQ(select_from("a/b", {"model.gguf", "mmproj.gguf"}).entry, "model.gguf");
  EXPECT_TRUE(is_refused("a/b", {"m-Q2_K.gguf", "m-F16.gguf"}, R"("m-F16", "m-Q2_K")"));
  EXPECT_TRUE(is_refused("a/b:Q4_0", {"1b-Q4_0.gguf", "3b-Q4_0.gguf"}, "more than one"));
}

TEST(Selection, SaysWhatARepositoryLacks) {
  EXPECT_TRUE(is_refused("a/b", {"config.json", "pytorch_model.bin"}, "safetensors"));
  EXPECT_TRUE(is_refused("a/b:Q8_0", {"config.json", "model.safetensors"}, "leave out :Q8_0"));
}

TEST(Selection, RefusesPathsThatLeaveTheSnapshot) {
  for (const char* path : {"../m.gguf", "/m.gguf", "a/../../m.gguf", "a//m.gguf", "a\\m.gguf", "a\n.gguf"}) {
    EXPECT_TRUE(is_refused("a/b", {path}, "not safe")) << path;
  }
}

}  // namespace
}  // namespace isotone
