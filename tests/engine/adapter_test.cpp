// Adapters through the public API: their files, the model they fit, and the caches.
#include "isotone/adapter.h"

#include <gmock/gmock.h>

#include <cmath>
#include <future>

#include "engine/random_adapter.h"
#include "engine/replies.h"
#include "engine/scratch_folder.h"
#include "isotone/plan.h"

namespace isotone {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

Model load_on_one_thread(const std::string& fixture, std::vector<Setting> settings = {}) {
  settings.push_back({"engine.threads", "1"});
  return Model("fixtures/" + fixture, {.settings = settings});
}

Reply reply(const Model& model, std::vector<AdapterUse> adapters) {
  return model.complete(random_ids(70, 1), {.max_tokens = 6,
                                            .temperature = 0,
                                            .ignore_eos = true,
                                            .adapters = std::move(adapters),
                                            .logprobs = true});
}

TEST(Adapter, APeftAdapterFitsTheSameModelInAGguf) {
  for (const std::string family : {"llama", "granite", "phi3", "gpt2", "gemma4-large"}) {
    const std::vector<Setting> exact{{"engine.quantize", "f32"}, {"kvcache.kvDtype", "f32"}};
    const Model folder = load_on_one_thread(family, exact);
    const Adapter adapter(kConfig, random_tensors(folder, 1));
    const Reply expected = reply(folder, {{adapter}});
    const Reply found = reply(load_on_one_thread(family + "-gguf", exact), {{adapter}});
    EXPECT_EQ(found.ids, expected.ids) << family;
    EXPECT_THAT(found.logprobs, ::testing::Pointwise(::testing::FloatNear(1e-3F), expected.logprobs))
        << family;
    EXPECT_NE(reply(folder, {}).logprobs, expected.logprobs) << family;
  }
}

TEST(Adapter, APlanCountsItAndADraftModelOnAnyHardware) {
  const ScratchFolder folder;
  const Adapter adapter(kConfig, random_tensors(load_on_one_thread("llama"), 1));
  adapter.save(folder.path("tuned"));
  const LoadOptions load{.settings = {{"adapters", "[\"" + folder.path("tuned") + "\"]"},
                                      {"speculative.draft", "fixtures/llama"}}};
  for (const char* hardware : {"", "h100"}) {
    const PlanOptions options{.hardware = hardware, .speed = false};
    const auto names = [&](const LoadOptions& given) {
      std::string all;
      for (const MemoryPlan::Part& part : plan("fixtures/llama", given, options).parts)
        all += part.name + ";";
      return all;
    };
    EXPECT_THAT(names(load), AllOf(HasSubstr("tuned;"), HasSubstr("the draft model;")));
    EXPECT_THAT(names({}), ::testing::Not(HasSubstr("the draft model;")));
  }
}

TEST(Adapter, PrefixesAreKeptByContentAndWeightInMemoryAndOnDisk) {
  for (const std::string family : {"llama", "lfm2"}) {
    const ScratchFolder disk;
    const Adapter first(kConfig, random_tensors(load_on_one_thread(family), 1), "same");
    const Adapter second(kConfig, random_tensors(load_on_one_thread(family), 2), "same");
    const std::vector<std::vector<AdapterUse>> stacks{
        {}, {{first}}, {{second}}, {{first, 0.5F}}, {{first}, {second}}};
    std::vector<std::vector<float>> expected;
    expected.reserve(stacks.size());
    for (const auto& stack : stacks) expected.push_back(reply(load_on_one_thread(family), stack).logprobs);
    for (const bool restarted : {false, true}) {
      const Model model = load_on_one_thread(family, {{"kvcache.directory", disk.path()}});
      std::vector<std::future<Reply>> replies;
      replies.reserve(stacks.size());
      for (const auto& stack : stacks)
        replies.push_back(std::async(std::launch::async, [&] { return reply(model, stack); }));
      for (size_t i = 0; i < stacks.size(); ++i) {
        const Reply found = replies[i].get();
        EXPECT_EQ(found.logprobs, expected[i]) << family << i;
        EXPECT_EQ(found.stats.cached_tokens > 0, restarted) << family << i;
      }
    }
    const Model model = load_on_one_thread(family);
    reply(model, {{first}});
    EXPECT_GT(reply(model, {{Adapter(kConfig, first.tensors(), "renamed")}}).stats.cached_tokens, 0);
    EXPECT_EQ(reply(model, {{second, 0}}).logprobs, expected[0]);
  }
}

TEST(Adapter, ASavedOneLoadsWholeAndBecomesTheDefault) {
  const ScratchFolder scratch;
  const Model plain = load_on_one_thread("llama");
  const Adapter adapter(kConfig, random_tensors(plain, 1));
  adapter.save(scratch.path("a:b"));
  scratch.write("a:b/adapter_config.json", std::string("\xEF\xBB\xBF\r\n") + kConfig + "\r\n");
  EXPECT_EQ(Adapter(scratch.path("a:b")).tensors(), adapter.tensors());
  EXPECT_EQ(Adapter(scratch.path("a:b")).digest(), adapter.digest());
  const Model model = load_on_one_thread("llama", {{"adapters", scratch.path("a:b") + ":0.5"}});
  const Reply found = model.complete(
      random_ids(70, 1), {.max_tokens = 6, .temperature = 0, .ignore_eos = true, .logprobs = true});
  EXPECT_EQ(found.logprobs, reply(plain, {{adapter, 0.5F}}).logprobs);
  EXPECT_EQ(reply(model, {}).logprobs, reply(plain, {}).logprobs);
  EXPECT_NE(model.logits(Ids{9, 10}), plain.logits(Ids{9, 10}));
}

TEST(Adapter, OneForAnotherModelIsRefusedByName) {
  const Model model = load_on_one_thread("llama");
  const auto refusal = [&](const std::string& cause) {
    return ThrowsMessage<Error>(
        AllOf(HasSubstr("mine: "), HasSubstr("tiny/base"), HasSubstr("fixtures/llama"), HasSubstr(cause)));
  };
  NamedTensors foreign = random_tensors(load_on_one_thread("gpt2"), 1);
  std::erase_if(foreign, [](const auto& entry) { return entry.first.find("lm_head") != std::string::npos; });
  EXPECT_THAT([&] { reply(model, {{Adapter(kConfig, foreign, "mine")}}); }, refusal("no projection"));
  NamedTensors tensors = random_tensors(model, 1);
  tensors["base_model.model.lm_head.lora_A.weight"] = {{2, 1}, {1, 2}};
  EXPECT_THAT([&] { model.check_adapter({kConfig, tensors, "mine"}); }, refusal("and the model's is"));
  tensors = random_tensors(model, 1);
  std::erase_if(tensors,
                [](const auto& entry) { return entry.first.find("layers.0.") == std::string::npos; });
  const std::string config = R"({"target_modules": ["q_proj"],)" + std::string(kConfig + 1);
  EXPECT_THAT([&] { model.check_adapter({config, tensors, "mine"}); }, refusal("nothing for layer"));
}

TEST(Adapter, WhatIsNotPlainLoraIsRefused) {
  const NamedTensors good{{"x.lora_A.weight", {{1, 2}, {1, 2}}}, {"x.lora_B.weight", {{2, 1}, {3, 4}}}};
  const auto refuses = [&](const std::string& key, const NamedTensors& extra, const std::string& cause) {
    NamedTensors tensors = extra;
    tensors.insert(good.begin(), good.end());
    EXPECT_THAT([&] { return Adapter("{" + key + (kConfig + 1), tensors); },
                ThrowsMessage<Error>(HasSubstr(cause)));
  };
  refuses(R"("use_dora": true,)", {}, "use_dora");
  refuses(R"("modules_to_save": ["lm_head"],)", {}, "modules_to_save");
  refuses(R"("init_lora_weights": "pissa",)", {}, "base model's weights");
  refuses("", {{"x.lora_B.weight", {{2, 1}, {3, NAN}}}}, "NaN");
  refuses("", {{"x.lora_B.weight", {{1, 2}, {3, 4}}}}, "one rank");
  refuses("", {{"x.lora_B.weight", {{3, 1}, {3, 4}}}}, "2 values");
  refuses("", {{"y.lora_B.weight", {{2, 1}, {3, 4}}}}, "only one of its two");
  refuses("", {{"e.lora_embedding_A", {{2, 1}, {3, 4}}}}, "no LoRA matrix");
  EXPECT_THAT([] { return Adapter("fixtures/llama"); },
              ThrowsMessage<Error>(HasSubstr("adapter_config.json")));
}

}  // namespace
}  // namespace isotone
