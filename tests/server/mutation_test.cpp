// Valid requests, damaged at random. Each must get a reply or a refusal of its own, and never a 500.
#include <gtest/gtest.h>

#include <cstdlib>
#include <random>

#include "server/client.h"

namespace isotone::server {
namespace {

// clang-format off
constexpr std::pair<std::string_view, std::string_view> kRequests[] = {
    {"/v1/chat/completions", R"({"messages": [{"role": "system", "content": [{"type": "text", "text": "a"}]},
        {"role": "user", "content": "b"}, {"role": "assistant", "content": null, "reasoning_content": "c",
         "tool_calls": [{"id": "1", "type": "function", "function": {"name": "f", "arguments": "{}"}}]},
        {"role": "tool", "tool_call_id": "1", "content": "d"}],
        "tools": [{"type": "function", "function": {"name": "f", "parameters": {"type": "object"}}}],
        "tool_choice": "required", "n": 2, "stream": true, "stream_options": {"include_usage": true},
        "chat_template_kwargs": {"enable_thinking": true}, "reasoning_effort": "low"})"},
    {"/v1/chat/completions", R"({"messages": [{"role": "user", "content": "a"}], "logprobs": true,
        "top_logprobs": 2, "response_format": {"type": "json_schema", "json_schema": {"schema": {"type": "array",
        "items": {"type": "string", "pattern": "^a+$", "maxLength": 3}, "minItems": 1}}}})"},
    {"/v1/completions", R"({"prompt": [[5, 6], "a"], "echo": true, "logprobs": 1, "seed": 1, "stop": ["x"],
        "temperature": 1, "top_p": 1, "top_k": 5, "min_p": 0.1, "repetition_penalty": 1.1, "presence_penalty": 1,
        "frequency_penalty": 1, "logit_bias": {"5": 1}, "stop_token_ids": [7], "stream": false})"},
    {"/v1/responses", R"({"instructions": "a", "input": [{"role": "user", "content": "b"},
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "c"}]},
        {"type": "function_call", "call_id": "1", "namespace": "g", "name": "f", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "1", "output": "d"}], "reasoning": {"effort": "low"},
        "tools": [{"type": "namespace", "name": "g", "tools": [{"type": "function", "name": "f"}]}],
        "text": {"format": {"type": "json_object"}}, "include": ["message.output_text.logprobs"], "stream": true})"},
    {"/v1/messages", R"({"system": [{"type": "text", "text": "a"}], "messages": [{"role": "user", "content": "b"},
        {"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "f", "input": {"x": 1}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "is_error": true}]}],
        "tools": [{"name": "f", "input_schema": {"type": "object"}}], "tool_choice": {"type": "any"},
        "thinking": {"type": "enabled", "budget_tokens": 1024}, "stop_sequences": ["x"]})"},
    {"/v1/embeddings", R"({"input": [[2, 5], [3]], "dimensions": 3, "encoding_format": "base64", "truncate": true})"},
    {"/v1/rerank", R"({"query": "a", "documents": ["b", {"text": "c"}], "top_n": 1})"},
    {"/tokenize", R"({"prompt": "a", "add_special_tokens": true})"},
    {"/detokenize", R"({"tokens": [5, 200]})"},
};

constexpr std::string_view kValues[] = {
    "null", "true", "false", "0", "-1", "3", "0.5", "1e308", "-1e308", "1e-999", "2147483647", "2147483648",
    "-9223372036854775808", "18446744073709551616", R"("")", R"("\u0000")", R"("{{ 1 }} <|im_end|> \ud83d\ude00")",
    R"("assistant")", "[]", "{}", "[null]", "[[]]", "[-1]", R"([{}, ""])", R"({"type": null, "": {}})", R"({"$ref": "#"})"};
// clang-format on

// ISOTONE_MUTATIONS asks for a longer search.
int rounds() {
  const char* wanted = std::getenv("ISOTONE_MUTATIONS");
  return wanted != nullptr ? std::stoi(wanted) : 40;
}

class Mutation : public testing::Test {
 protected:
  size_t below(size_t limit) { return draws() % limit; }

  void replace_a_value(JsonNode& root) {
    std::vector<JsonNode*> nodes{&root};
    for (size_t i = 0; i < nodes.size(); ++i) {
      for (JsonNode& child : nodes[i]->children) nodes.push_back(&child);
    }
    JsonNode other =
        below(4) == 0 ? *nodes[below(nodes.size())] : parse_tree(kValues[below(std::size(kValues))]);
    JsonNode& target = *nodes[below(nodes.size())];
    other.key = target.key;
    target = std::move(other);
  }

  void expect_an_answer(std::string_view path, const std::string& body) {
    const Response response = server.post(path, body);
    ASSERT_TRUE(response.status == 200 || response.status == 400) << response.status << response.body << body;
    ASSERT_TRUE(is_utf8(response.body)) << body;
    if (response.headers.at("content-type") == "application/json") {
      EXPECT_EQ(response.at("error") != "null", response.status == 400) << body;
    }
    for (const Document& event : response.events()) EXPECT_EQ(event.at("error"), "null") << body;
    accepted += response.status == 200 ? 1 : 0;
  }

  static Models brief_models() {
    Models models = tiny_models();
    models.generator->model =
        Model("fixtures/llama",
              {.settings = {{"engine.threads", "1"}, {"engine.device", "cpu"}, {"batching.maxTokens", "2"}}});
    return models;
  }

  std::mt19937 draws{6};
  TestServer server{{}, brief_models()};
  int accepted = 0;
};

TEST_F(Mutation, OfValuesIsAnsweredOrRefused) {
  for (const auto& [path, body] : kRequests) {
    const Response intact = server.post(path, body);
    ASSERT_EQ(intact.status, 200) << intact.body;
    for (int round = 0; round < rounds(); ++round) {
      JsonNode tree = parse_tree(body);
      for (size_t changes = 1 + below(2); changes > 0; --changes) replace_a_value(tree);
      expect_an_answer(path, Field(tree).json().text());
    }
  }
  EXPECT_GT(accepted, 0);
}

TEST_F(Mutation, OfBytesIsAnsweredOrRefused) {
  for (const auto& [path, body] : kRequests) {
    for (int round = 0; round < rounds() / 2; ++round) {
      std::string damaged(body);
      damaged[below(damaged.size())] = static_cast<char>(below(256));
      expect_an_answer(path, below(8) == 0 ? damaged.substr(0, below(damaged.size())) : damaged);
    }
  }
}

TEST_F(Mutation, OfTheHeadLeavesTheServerUp) {
  for (int round = 0; round < 5 * rounds(); ++round) {
    std::string bytes =
        request_text("POST", "/tokenize", R"({"content": "a"})", "Origin: http://127.0.0.1\r\n");
    for (size_t changes = 1 + below(3); changes > 0; --changes)
      bytes[below(bytes.size())] = static_cast<char>(below(256));
    Client(server.port()).send(bytes);
  }
  EXPECT_EQ(server.get("/health").status, 200);
}

}  // namespace
}  // namespace isotone::server
