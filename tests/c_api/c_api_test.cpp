#include <gmock/gmock.h>

#include <future>
#include <map>
#include <nlohmann/json.hpp>

#include "engine/scratch_folder.h"
#include "isotone/isotone.h"
#include "isotone/model.h"

namespace isotone {
namespace {

using nlohmann::json;
using ::testing::HasSubstr;

constexpr const char* kSettings = R"({"settings": {"engine.device": "cpu", "engine.threads": 1}})";
constexpr const char* kHello = R"([{"role": "user", "content": "Hello"}])";
constexpr const char* kSeeded = R"({"max_tokens": 12, "seed": 4, "ignore_eos": true, "logprobs": true})";

json take_json(char* text) {
  json parsed = json::parse(text == nullptr ? "null" : text);
  isotone_free(text);
  return parsed;
}

template <class T>
std::vector<T> take_items(T* items, size_t count) {
  std::vector<T> copy(items, items + count);
  isotone_free(items);
  return copy;
}

// Keeps what it hears, and cancels at the first event of one kind.
struct Ear {
  static int hear(void* user, isotone_event event, const char* data, size_t size) {
    Ear& ear = *static_cast<Ear*>(user);
    ear.heard[event].append(data, size);
    return event == ear.cancels_at ? 1 : 0;
  }

  int cancels_at = -1;
  std::map<isotone_event, std::string> heard;
  isotone_listener listener{hear, this};
};

class CApi : public ::testing::Test {
 protected:
  void SetUp() override { ASSERT_EQ(isotone_load("fixtures/llama", kSettings, nullptr, &model), ISOTONE_OK); }
  void TearDown() override { isotone_model_free(model); }

  json chat(const std::string& options, const isotone_listener* listener = nullptr) {
    char* reply = nullptr;
    EXPECT_EQ(isotone_chat(model, kHello, options.c_str(), listener, nullptr, &reply), ISOTONE_OK)
        << isotone_error();
    return take_json(reply);
  }

  isotone_model* model = nullptr;
};

TEST_F(CApi, StreamsTheReplyOfTheCppApiFromManyThreadsAndPrintsNothing) {
  const Reply expected =
      Model("fixtures/llama", {.settings = {{"engine.device", "cpu"}}})
          .chat({{"user", "Hello"}}, {.max_tokens = 12, .seed = 4, .ignore_eos = true, .logprobs = true});
  ::testing::internal::CaptureStderr();
  std::vector<std::future<void>> threads(8);
  for (auto& thread : threads) {
    thread = std::async(std::launch::async, [&] {
      Ear ear;
      const json reply = chat(kSeeded, &ear.listener);
      EXPECT_EQ(reply["logprobs"].get<std::vector<float>>(), expected.logprobs);
      EXPECT_EQ(ear.heard[ISOTONE_EVENT_TEXT], expected.text);
      EXPECT_THAT(ear.heard[ISOTONE_EVENT_TOKEN], HasSubstr("logprob"));
    });
  }
  threads.clear();
  EXPECT_EQ(::testing::internal::GetCapturedStderr(), "");
}

TEST_F(CApi, AListenerCancels) {
  Ear ear{.cancels_at = ISOTONE_EVENT_TOKEN};
  const json reply = chat(R"({"max_tokens": 500, "ignore_eos": true, "logprobs": true})", &ear.listener);
  EXPECT_EQ(reply["finish_reason"], "cancelled");
  EXPECT_LT(reply["ids"].size(), 20U);
  Ear at_once{.cancels_at = ISOTONE_EVENT_TICK};
  const std::vector<int32_t> ids{1, 2, 3};
  float* logits = nullptr;
  EXPECT_EQ(isotone_logits(model, ids.data(), 3, 0, &at_once.listener, &logits), ISOTONE_CANCELLED);
  EXPECT_EQ(logits, nullptr);
}

TEST_F(CApi, EveryMistakeIsAStatusAndAMessage) {
  const auto expect = [](isotone_status status, isotone_status wanted, const char* part) {
    EXPECT_EQ(status, wanted) << part;
    EXPECT_THAT(isotone_error(), HasSubstr(part));
  };
  const auto with = [&](const char* options) {
    return isotone_chat(model, kHello, options, nullptr, nullptr, nullptr);
  };
  expect(with(R"({"temprature": 1})"), ISOTONE_USAGE, "\"temprature\" is not one of");
  expect(with(R"({"top_k": "many"})"), ISOTONE_USAGE, "top_k must be a whole number");
  expect(with(R"({"seed": -1})"), ISOTONE_USAGE, "seed must be from 0");
  expect(with(R"({"adapters": "mine"})"), ISOTONE_USAGE, "\"mine\"");
  expect(with("{"), ISOTONE_USAGE, "options");
  expect(with("[]"), ISOTONE_USAGE, "must be an object");
  expect(isotone_chat(model, R"([{"role": "user"}])", nullptr, nullptr, nullptr, nullptr), ISOTONE_USAGE,
         "messages[0].content");
  expect(isotone_chat(nullptr, kHello, nullptr, nullptr, nullptr, nullptr), ISOTONE_USAGE, "model is NULL");
  expect(isotone_tokenize(model, nullptr, 4, nullptr, nullptr), ISOTONE_USAGE, "text is NULL");
  expect(isotone_load("missing.gguf", nullptr, nullptr, nullptr), ISOTONE_FAILURE, "no such file");
  expect(isotone_experts_clear(model), ISOTONE_USAGE, "no experts");
  const std::vector<int32_t> many(5000, 1);
  expect(isotone_complete_tokens(model, many.data(), many.size(), nullptr, nullptr, nullptr, nullptr),
         ISOTONE_TOO_LONG, "5000 tokens");
  const isotone_listener throws{[](void*, isotone_event, const char*, size_t) -> int { throw 1; }};
  expect(isotone_chat(model, kHello, kSeeded, &throws, nullptr, nullptr), ISOTONE_FAILURE, "threw");
}

TEST_F(CApi, ASessionOutlivesItsModelsHandleAndSamplesItsReply) {
  int32_t* ids = nullptr;
  size_t count = 0;
  ASSERT_EQ(isotone_tokenize_chat(model, kHello, nullptr, &ids, &count), ISOTONE_OK);
  const std::vector<int32_t> prompt = take_items(ids, count);
  isotone_session* session = nullptr;
  ASSERT_EQ(isotone_session_new(model, nullptr, &session), ISOTONE_OK);
  float* row = nullptr;
  ASSERT_EQ(isotone_session_append(session, prompt.data(), count, nullptr, &row), ISOTONE_OK);
  const std::vector<float> logits = take_items(row, isotone_vocabulary(model));
  int32_t id = -1;
  EXPECT_EQ(isotone_sample(model, logits.data(), logits.size(), prompt.data(), count, 0, kSeeded, &id),
            ISOTONE_OK);
  const json expected = chat(kSeeded);
  EXPECT_EQ(id, expected["ids"][0]);

  isotone_model_free(std::exchange(model, nullptr));
  char* reply = nullptr;
  EXPECT_EQ(isotone_session_generate(session, kSeeded, nullptr, nullptr, &reply), ISOTONE_OK);
  EXPECT_EQ(take_json(reply)["ids"], expected["ids"]);
  EXPECT_EQ(isotone_session_roll_back(session, 3), ISOTONE_OK);
  isotone_cache_shape shape{};
  EXPECT_EQ(isotone_session_keys_and_values(session, 0, &shape, nullptr, nullptr), ISOTONE_OK);
  EXPECT_EQ(shape.positions, 3);
  isotone_session_free(session);
}

TEST_F(CApi, ATrainedAdapterIsChosenByNameAndSurvivesSaving) {
  const char* examples =
      R"([{"messages": [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "the"}]}])";
  isotone_trainer* trainer = nullptr;
  ASSERT_EQ(isotone_trainer_new(model, R"({"settings": {"learning.rate": 0.01}})", &trainer), ISOTONE_OK);
  double before = 0, after = 0;
  EXPECT_EQ(isotone_trainer_evaluate(trainer, examples, nullptr, &before), ISOTONE_OK);
  for (int step = 0; step < 5; ++step) {
    EXPECT_EQ(isotone_trainer_accumulate(trainer, examples, nullptr, nullptr), ISOTONE_OK);
    EXPECT_EQ(isotone_trainer_step(trainer, 1, nullptr), ISOTONE_OK);
  }
  EXPECT_EQ(isotone_trainer_evaluate(trainer, examples, nullptr, &after), ISOTONE_OK);
  EXPECT_LT(after, before);
  EXPECT_EQ(isotone_trainer_publish(trainer, "new"), ISOTONE_OK);
  isotone_trainer_free(trainer);

  const ScratchFolder folder;
  EXPECT_EQ(isotone_adapter_save(model, "new", folder.path().c_str()), ISOTONE_OK);
  EXPECT_EQ(isotone_adapter_load(model, "copy", folder.path().c_str()), ISOTONE_OK);
  const auto with = [&](const json& adapters) {
    json options = json::parse(kSeeded);
    options["adapters"] = adapters;
    return chat(options.dump())["logprobs"];
  };
  EXPECT_NE(with("new"), with(nullptr));
  EXPECT_EQ(with("new"), with(json{{"copy", 1}}));
  EXPECT_EQ(isotone_adapter_unload(model, "new"), ISOTONE_OK);
  EXPECT_EQ(isotone_adapter_unload(model, "new"), ISOTONE_USAGE);
}

TEST(CApiExperts, APinOutlastsClearing) {
  isotone_model* model = nullptr;
  ASSERT_EQ(
      isotone_load("fixtures/olmoe", R"({"settings": {"engine.device": "cpu", "moe.cache.maxBytes": "1M"}})",
                   nullptr, &model),
      ISOTONE_OK);
  const isotone_expert pinned{1, 2};
  EXPECT_EQ(isotone_experts_pin(model, &pinned, 1), ISOTONE_OK);
  EXPECT_EQ(isotone_experts_clear(model), ISOTONE_OK);
  char* status = nullptr;
  EXPECT_EQ(isotone_experts_status(model, &status), ISOTONE_OK);
  EXPECT_EQ(take_json(status)["residents"], json::parse("[[1, 2]]"));
  isotone_model_free(model);
}

}  // namespace
}  // namespace isotone
