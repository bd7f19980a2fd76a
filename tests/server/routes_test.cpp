#include <fmt/format.h>
#include <gmock/gmock.h>

#include <cmath>

#include "server/client.h"

namespace isotone::server {
namespace {

using testing::AllOf;
using testing::HasSubstr;

const Model& model() { return tiny_models().generator->model; }

std::string hello(std::string_view fields) {
  return fmt::format(R"({{"model": "any", "messages": [{{"role": "user", "content": "Hello"}}], {}}})",
                     fields);
}

// The values at `path`, in the events that have one.
std::string joined(const Response& response, std::string_view path) {
  std::string text;
  for (const Document& event : response.events()) text += event.at(path) == "null" ? "" : event.at(path);
  return text;
}

TEST(Routes, AllGiveTheModelsOwnReply) {
  const TestServer server;
  const std::string expected = model().chat({{"user", "Hello"}}, {.max_tokens = 8, .seed = 7}).text;
  ASSERT_NE(expected, "");
  const std::string prompt =
      fmt::format(R"({{"prompt": {}, )", server.post("/tokenize", hello("\"user\": null")).at("tokens"));
  const std::string_view whole = R"("max_tokens": 8, "seed": 7)";
  const std::string streamed = fmt::format(R"({}, "stream": true)", whole);

  EXPECT_EQ(server.post("/v1/chat/completions", hello(whole)).at("choices.0.message.content"), expected);
  EXPECT_EQ(joined(server.post("/chat/completions", hello(streamed)), "choices.0.delta.content"), expected);
  EXPECT_EQ(server.post("/v1/completions", fmt::format("{}{}}}", prompt, whole)).at("choices.0.text"),
            expected);
  EXPECT_EQ(joined(server.post("/v1/completions", prompt + streamed + "}"), "choices.0.text"), expected);
  EXPECT_EQ(server.post("/v1/messages", hello(whole)).at("content.0.text"), expected);
  EXPECT_EQ(joined(server.post("/v1/messages", hello(streamed)), "delta.text"), expected);
  const std::string input = R"({"input": "Hello", "max_output_tokens": 8, "seed": 7)";
  EXPECT_EQ(server.post("/v1/responses", input + "}").at("output.0.content.0.text"), expected);
  EXPECT_EQ(joined(server.post("/v1/responses", input + R"(, "stream": true})"), "delta"), expected);
}

TEST(Routes, EachChoiceIsTheReplyToItsOwnSeed) {
  const Response response = TestServer().post(
      "/v1/completions",
      R"({"prompt": ["the user", "Hello"], "n": 3, "max_tokens": 4, "return_token_ids": true})");
  const auto first_seed = static_cast<uint32_t>(std::stoul(response.at("choices.0.seed")));
  for (uint32_t index = 0; index < 6; ++index) {
    const Reply alone =
        model().complete(index < 3 ? "the user" : "Hello", {.max_tokens = 4, .seed = first_seed + index % 3});
    EXPECT_EQ(response.at(fmt::format("choices.{}.token_ids", index)), JsonText(alone.ids).text());
  }
  EXPECT_EQ(std::stoul(response.at("usage.prompt_tokens")), model().tokenize("the userHello").size());
}

TEST(Routes, EchoScoresThePrompt) {
  const std::vector<int32_t> ids = model().tokenize("Hello the user");
  const std::vector<float> logits = model().logits(ids);
  const Response response = TestServer().post(
      "/v1/completions", R"({"prompt": "Hello the user", "echo": true, "logprobs": 2, "max_tokens": 0})");
  EXPECT_EQ(response.at("choices.0.text"), "Hello the user");
  EXPECT_EQ(response.at("choices.0.logprobs.token_logprobs.0"), "null");
  EXPECT_EQ(response.at(fmt::format("choices.0.logprobs.text_offset.{}", ids.size() - 1)), "9");
  const size_t width = model().info().vocabulary;
  for (size_t at = 1; at < ids.size(); ++at) {
    const std::span<const float> row(&logits[(at - 1) * width], width);
    double total = 0;
    for (const double logit : row) total += std::exp(logit);
    EXPECT_NEAR(std::stod(response.at(fmt::format("choices.0.logprobs.token_logprobs.{}", at))),
                row[ids[at]] - std::log(total), 1e-4);
  }
}

TEST(Routes, ReportUsageAndStatistics) {
  const TestServer server;
  const Response response = server.post(
      "/v1/chat/completions",
      hello(
          R"("max_tokens": 3, "ignore_eos": true, "stream": true, "stream_options": {"include_usage": true})"));
  const Document last = response.events().back();
  EXPECT_EQ(last.at("choices"), "[]");
  EXPECT_EQ(last.at("usage.completion_tokens"), "3");
  EXPECT_EQ(last.at("stats.generated_tokens"), "3");
  EXPECT_EQ(last.at("usage.prompt_tokens"),
            server.post("/v1/messages/count_tokens", hello("\"tools\": []")).at("input_tokens"));
  EXPECT_THAT(server.get("/metrics").body, AllOf(HasSubstr("\nisotone_generated_tokens_total 3\n"),
                                                 HasSubstr("\nisotone_first_token_seconds_count 1\n")));
}

TEST(Routes, AMistakeInAnyPromptIsAStatusAndNoStream) {
  const Response response = TestServer().post(
      "/v1/completions",
      fmt::format(R"({{"prompt": ["Hello", "{}"], "stream": true}})", std::string(3000, 'x')));
  EXPECT_EQ(response.status, 400);
  EXPECT_EQ(response.at("error.code"), "context_length_exceeded");
  EXPECT_THAT(response.at("error.message"), AllOf(HasSubstr("3000"), HasSubstr("2048")));
}

TEST(Routes, NameWhatTheyCannotHonour) {
  const TestServer server;
  const std::string image = R"({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]})";
  const std::tuple<const char*, std::string, const char*> cases[] = {
      {"/v1/chat/completions", image, "messages[0].content[0].type is \"image_url\""},
      {"/v1/messages", image, "messages[0].content[0].type is \"image_url\""},
      {"/v1/chat/completions", hello(R"("mirostat": 2)"), "mirostat is not supported"},
      {"/v1/chat/completions", hello(R"("modalities": ["audio"])"), "modalities[0]"},
      {"/v1/chat/completions", hello(R"("functions": [{}])"), "functions is not supported"},
      {"/v1/chat/completions", hello(R"("temperature": -1)"), "temperature must be a number from 0"},
      {"/v1/chat/completions", hello(R"("n": 129)"), "n must be a whole number from 1 to 128"},
      {"/v1/chat/completions", hello(R"("logit_bias": {"the": 1})"), "logit_bias.the"},
      {"/v1/chat/completions", hello(R"("logit_bias": {"9999": 1}, "stream": true)"), "9999"},
      {"/v1/completions", R"({"prompt": "a", "suffix": "b"})", "suffix"},
      {"/v1/completions", R"({"prompt": "a", "best_of": 2})", "best_of"},
      {"/v1/completions", R"({"prompt": [9999]})", "9999"},
      {"/v1/responses", R"({"input": "a", "previous_response_id": "resp_1"})", "previous_response_id"},
      {"/v1/responses", R"({"input": "a", "tools": [{"type": "web_search"}]})",
       "tools[0].type is \"web_search\""},
      {"/v1/messages", hello(R"("tools": [{"type": "bash_20250124", "name": "bash"}])"), "tools[0].type"},
      {"/v1/messages", hello(R"("context_management": {"edits": [{"type": "compact"}]})"),
       "context_management.edits[0]"},
      {"/v1/embeddings", R"({"input": [[1, 100000]]})", "100000"},
      {"/tokenize", "{\"content\": \"\xff\"}", "not valid JSON"},
  };
  for (const auto& [path, body, words] : cases) {
    const Response response = server.post(path, body);
    EXPECT_EQ(response.status, 400) << body;
    EXPECT_THAT(response.at("error.message"), HasSubstr(words));
  }
}

TEST(Routes, FalseBansAToken) {
  const int32_t best = model().complete("a", {.max_tokens = 1, .temperature = 0}).ids.at(0);
  const Response response = TestServer().post(
      "/v1/completions",
      fmt::format(
          R"({{"prompt": "a", "max_tokens": 1, "temperature": 0, "return_token_ids": true, "logit_bias": [[{}, false]]}})",
          best));
  ASSERT_EQ(response.status, 200);
  EXPECT_NE(std::stoi(response.at("choices.0.token_ids.0")), best);
}

TEST(Routes, PassOverFieldsWithoutEffect) {
  const TestServer server({.ignored_fields = {"trace"}});
  const std::string_view fields =
      R"("max_tokens": 1, "store": true, "user": "a", "metadata": {}, "audio": null, "trace": 1)";
  EXPECT_EQ(server.post("/v1/chat/completions", hello(fields)).status, 200);
}

TEST(Routes, EmbedTextsAndTokens) {
  const TestServer server;
  const Embedder& embedder = tiny_models().embedder->model;
  const std::vector<std::string> texts{"a river", "two bridges"};
  const Response response = server.post("/v1/embeddings", R"({"input": ["a river", "two bridges"]})");
  EXPECT_EQ(response.at("data.1.embedding"), JsonText(embedder.embed(texts)[1]).text());
  const Response short_one = server.post("/v1/embeddings", R"({"input": [2, 9, 3], "dimensions": 1})");
  EXPECT_THAT(short_one.at("data.0.embedding"), testing::AnyOf("[1]", "[-1]"));
  EXPECT_EQ(short_one.at("usage.prompt_tokens"), "3");

  const std::string too_long =
      fmt::format(R"({{"input": "{}")", fmt::join(std::vector<std::string>(embedder.context(), "a"), " "));
  EXPECT_EQ(server.post("/v1/embeddings", too_long + "}").at("error.code"), "context_length_exceeded");
  EXPECT_EQ(
      std::stoi(server.post("/v1/embeddings", too_long + R"(, "truncate": true})").at("usage.prompt_tokens")),
      embedder.context());
}

TEST(Routes, RerankTheBestFirst) {
  const std::vector<std::string> documents{"a river", "two bridges", "the town"};
  const std::vector<float> scores = tiny_models().reranker->model.score("river", documents);
  const auto best = std::max_element(scores.begin(), scores.end());
  const Response response = TestServer().post(
      "/v1/rerank",
      R"({"query": "river", "documents": ["a river", {"text": "two bridges"}, "the town"], "top_n": 1})");
  EXPECT_EQ(response.at("results"),
            list({object({{"index", best - scores.begin()},
                          {"relevance_score", *best},
                          {"document", object({{"text", documents[best - scores.begin()]}})}})})
                .text());
}

TEST(Routes, SayWhichModelIsMissing) {
  const TestServer server({}, {.embedder = tiny_models().embedder});
  EXPECT_EQ(server.get("/v1/models").at("data.0.id"), "vectors");
  EXPECT_EQ(server.get("/v1/models/any").at("id"), "vectors");
  EXPECT_THAT(server.post("/v1/rerank", "{}").at("error.message"), HasSubstr("--rerank-model"));
  EXPECT_EQ(server.post("/v1/chat/completions", hello("\"n\": 1")).status, 400);
}

TEST(ModelKinds, AreToldFromTheirFiles) {
  for (const char* name : {"llama", "qwen35", "gpt2-gguf/model.gguf", "rdrr-q4k", "s0-a"}) {
    EXPECT_EQ(kind_of_model(fmt::format("fixtures/{}", name)), ModelKind::generator) << name;
  }
  for (const char* name : {"bert", "qwen3-embedder", "embedding-gemma-gguf/model.gguf"}) {
    EXPECT_EQ(kind_of_model(fmt::format("fixtures/{}", name)), ModelKind::embedder) << name;
  }
  EXPECT_EQ(kind_of_model("fixtures/bert-cross-encoder"), ModelKind::cross_encoder);
}

}  // namespace
}  // namespace isotone::server
