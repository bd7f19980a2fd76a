#include "config/config.h"

#include <gtest/gtest.h>

#include <set>

#include <algorithm>
#include <fstream>
#include <sstream>

#include "config/wording.h"
#include "isotone/error.h"

namespace isotone {
namespace {

using Texts = std::vector<std::string>;

std::string read_file(const char* path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

std::string refusal(std::string_view json) {
  try {
    Config().read_json(json, "a.json");
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), Error::Kind::usage);
    return error.what();
  }
  return "accepted";
}

bool contains(const Texts& texts, std::string_view text) {
  return std::find(texts.begin(), texts.end(), text) != texts.end();
}

TEST(Config, LoadsDopplersDefaults) {
  Config config;
  config.read_json(read_file("config/doppler-defaults.json"), "doppler");
  EXPECT_EQ(config.values().repetition_penalty, 1.1);
  EXPECT_EQ(config.values().context, 4096);
  EXPECT_EQ(config.values().kv_layout, "contiguous");
  EXPECT_EQ(config.values().chat_template, false);
  EXPECT_EQ(config.values().add_space_prefix, std::nullopt);
  const Texts idle = config.keys_without_effect(false);
  for (const char* key : {"diffusion", "energy", "moe.cache.dequantCacheMaxEntries", "kvcache.pageSize",
                          "batching.batchSize"}) {
    EXPECT_TRUE(contains(idle, key)) << key;
  }
  EXPECT_FALSE(contains(idle, "sampling.topK"));
  EXPECT_FALSE(contains(config.keys_without_effect(true), "batching.batchSize"));
}

TEST(Config, ReadsAFileHoweverItIsWrappedOrSaved) {
  for (const char* json : {R"({"sampling": {"topK": 7}})", R"({"inference": {"sampling": {"topK": 7.0}}})",
                           R"({"runtime": {"inference": {"sampling": {"topK": 7}}}})",
                           "\xEF\xBB\xBF\r\n{\"sampling.topK\": 7}\r\n"}) {
    Config config;
    config.read_json(json, "a.json");
    EXPECT_EQ(config.values().top_k, 7) << json;
    EXPECT_TRUE(config.keys_without_effect(false).empty());
  }
}

TEST(Config, ReadsADopplerProfileAndSaysThatItsLabelsHaveNoEffect) {
  Config config;
  config.read_json(
      R"({"id": "mine", "extends": "default", "runtime": {"inference": {"sampling": {"topK": 7}}}})",
      "a.json");
  EXPECT_EQ(config.values().top_k, 7);
  const std::vector<std::string> idle = config.keys_without_effect(false);
  EXPECT_EQ(std::set(idle.begin(), idle.end()), (std::set<std::string>{"id", "extends"}));
  EXPECT_THROW(config.read_json(R"({"id": "mine"})", "a.json"), Error);
}

TEST(Config, LaterSourcesWinButTheModelGivesWay) {
  Config config;
  config.read_json(R"({"sampling": {"topK": 1, "topP": 0.5}})", "a.json");
  config.set("sampling.topK", "2", "--top-k");
  config.set_default("sampling.topP", "0.1", "model");
  config.set_default("sampling.minP", "0.2", "model");
  EXPECT_EQ(config.values().top_k, 2);
  EXPECT_EQ(config.values().top_p, 0.5);
  EXPECT_EQ(config.values().min_p, 0.2);
  EXPECT_EQ(config.source_of("sampling.topK"), "--top-k");
  EXPECT_EQ(config.source_of("sampling.topP"), "a.json");
  EXPECT_EQ(config.source_of("sampling.minP"), "model");
  EXPECT_EQ(config.source_of("sampling.seed"), "default");
}

TEST(Config, SetReadsValuesAsPeopleTypeThem) {
  Config config;
  config.set("runtime.inference.sampling.temperature", ".5", "");
  config.set("kvcache.kvDtype", "f32", "");
  config.set("sampling.stopTokenIds", "1, 2", "");
  config.set("sampling.seed", "4294967295", "");
  config.set("batching.ringStop", "null", "");
  EXPECT_EQ(config.values().temperature, 0.5);
  EXPECT_EQ(config.values().kv_type, "f32");
  EXPECT_EQ(config.values().stop_token_ids, (std::vector{1, 2}));
  EXPECT_EQ(config.values().seed, 4294967295U);
  EXPECT_EQ(config.values().ring_stop, std::nullopt);
  for (const char* stop : {"12", "[INST]", "null", "a,b"}) {
    config.set("sampling.stop", stop, "");
    EXPECT_EQ(config.values().stop, Texts{stop});
  }
  config.set("sampling.stop", R"(["\n", "x"])", "");
  EXPECT_EQ(config.values().stop, (Texts{"\n", "x"}));
}

TEST(Config, AnUnknownKeySuggestsTheNearest) {
  EXPECT_EQ(refusal(R"({"sampling": {"temprature": 1}})"),
            "a.json: unknown setting \"sampling.temprature\"; did you mean sampling.temperature?");
  EXPECT_EQ(nearest_key("sampling.top_k"), "sampling.topK");
  EXPECT_EQ(nearest_key("temperature"), "sampling.temperature");
  EXPECT_EQ(nearest_key("sampling.maxTokens"), "batching.maxTokens");
  EXPECT_EQ(nearest_key("samplng"), "sampling");
}

TEST(Config, ABadValueNamesTheFileTheKeyAndTheRange) {
  EXPECT_EQ(refusal(R"({"sampling": {"temperature": -1}})"),
            "a.json: sampling.temperature must be a number from 0 to 1000, not -1");
  for (const char* json :
       {R"({"sampling.topK": 1.5})", R"({"sampling.topK": "5"})", R"({"sampling.topK": 1e30})",
        R"({"kvcache.pageSize": 100})", R"({"sampling.stop": [""]})", R"({"sampling.stopTokenIds": [-1]})",
        R"({"kvcache.kvDtype": "f16 f32"})", R"({"sampling.ignoreEos": 1})", R"({"sampling": 3})", "[]"}) {
    EXPECT_NE(refusal(json), "accepted") << json;
  }
}

TEST(Config, TheHotWindowHasAnEffectOnlyOnATieredStore) {
  Config config;
  config.read_json(R"({"kvcache": {"tiering": {"mode": "off", "hotWindow": 256}}})", "a.json");
  EXPECT_TRUE(contains(config.keys_without_effect(false), "kvcache.tiering.hotWindow"));
  config.set("kvcache.tiering.mode", "int4", "");
  EXPECT_EQ(config.keys_without_effect(false), Texts{});
}

TEST(Config, MergesOverridesFieldByFieldAndKeepsTheirNulls) {
  Config config;
  config.read_json(R"({"modelOverrides": {"rope": {"ropeTheta": 5, "yarnBetaFast": 2}}})", "a.json");
  config.set("inference.modelOverrides.rope.yarnBetaFast", "null", "--set");
  config.set("modelOverrides.ffn.activation", "relu", "--set");
  EXPECT_EQ(config.values().model_overrides.text,
            R"({"rope":{"ropeTheta":5,"yarnBetaFast":null},"ffn":{"activation":"relu"}})");
  config.set("modelOverrides", "null", "--set");
  EXPECT_EQ(config.values().model_overrides.text, "{}");
  EXPECT_NE(refusal(R"({"pipeline": 3})").find("pipeline must be an object"), std::string::npos);
}

TEST(Config, ListsKnownKeysThatDoNothing) {
  Config config;
  config.read_json(R"({"prompt": "a", "kernelPath": {"id": "b"}, "speculative": {"temperature": 2}})", "");
  EXPECT_EQ(config.keys_without_effect(false),
            (Texts{"prompt", "an inline kernelPath", "speculative.temperature"}));
}

TEST(Schema, EveryDefaultIsAllowedAndEveryKeyHasAMemberOfItsOwn) {
  for (const SettingSpec& spec : setting_specs()) {
    Config config;
    config.set(spec.key, Config().value_text(spec), "");
    EXPECT_EQ(config.value_text(spec), Config().value_text(spec));
    for (const SettingSpec& other : setting_specs()) EXPECT_EQ(spec.member == other.member, &spec == &other);
  }
}

TEST(Schema, TheReferencePageIsCurrent) {
  EXPECT_NE(read_file("../docs/configuration.md").find(settings_reference()), std::string::npos)
      << "docs/configuration.md must contain:\n"
      << settings_reference();
}

}  // namespace
}  // namespace isotone
