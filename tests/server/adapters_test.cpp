// One small round from end to end, for the sanitizers. tests/conformance/test_learning.py has the rest.
#include <gtest/gtest.h>

#include <chrono>

#include "engine/scratch_folder.h"
#include "server/client.h"

namespace isotone::server {
namespace {

TEST(Adapters, AreLearnedServedRolledBackAndDeleted) {
  const ScratchFolder folder;
  const Model model("fixtures/llama", {.settings = {{"engine.threads", "1"},
                                                    {"learning.rank", "1"},
                                                    {"learning.rate", "0.02"},
                                                    {"learning.epochs", "1"},
                                                    {"learning.batchSize", "15"}}});
  const TestServer server({}, {.generator = Served<Model>{"tiny", model},
                               .adapters = AdapterStore(folder.path()),
                               .learning = LearnerOptions{.general_text = "Rain.", .general_rise = 1}});
  std::string lines;
  for (char letter = 'a'; letter < 'a' + 20; ++letter)
    lines += R"({"completion": "X", "prompt": ")" + std::string(1, letter) + "\"}\n";
  ASSERT_EQ(server.post("/v1/adapters/x/examples", lines).at("stored"), "20");
  Response adapter;
  for (std::string state = "waiting"; state == "waiting" || state == "training" || state == "judging";) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    adapter = server.get("/v1/adapters/x");
    state = adapter.at("state");
  }
  ASSERT_EQ(adapter.at("version"), "1") << adapter.body;
  EXPECT_EQ(adapter.at("versions.0.evidence.claim"), "style");

  const auto scores = [&](const std::string& name) {
    const std::string body = R"({"prompt": "z", "max_tokens": 1, "seed": 1, "logprobs": 1, "model": ")";
    return server.post("/v1/completions", body + name + "\"}").at("choices.0.logprobs");
  };
  const std::string learned = scores("x");
  EXPECT_NE(learned, scores("tiny"));
  EXPECT_EQ(server.post("/v1/adapters/x/rollback", "").at("version"), "0");
  EXPECT_EQ(scores("x"), scores("tiny"));
  EXPECT_EQ(scores("x@1"), learned);
  EXPECT_EQ(server.get("/v1/adapters/x/rollback").status, 405);
  EXPECT_EQ(server.exchange(request_text("DELETE", "/v1/adapters/x")).at("deleted"), "true");
  EXPECT_EQ(server.get("/v1/adapters").at("data"), "[]");
}

}  // namespace
}  // namespace isotone::server
