// Valid requests, damaged at random. Each must get a reply or a refusal of its own, and never a 500.
#include <gtest/gtest.h>

#include <cstdlib>
#include <random>

#include "server/client.h"
#include "server/valid_requests.h"

namespace isotone::server {
namespace {

// clang-format off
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
