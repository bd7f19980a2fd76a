// The bytes of an HTTP request go through the server's reader and routes to the tiny models, without a
// socket. A length of # stands for the body's own.
#include <fmt/core.h>

#include <atomic>
#include <chrono>
#include <thread>

#include "base/fail.h"
#include "fuzz/targets/targets.h"
#include "learn/learned_folder.h"
#include "server/request_reader.h"
#include "server/service.h"
#include "server/valid_requests.h"
#include "system/temporary_folder.h"

namespace isotone::fuzz {
namespace {

using server::Exchange;

class SocketlessServer {
 public:
  // The response, or what there is of it when the client has heard enough.
  std::string answer(std::string input) {
    failed_ = false;
    server::RequestReader reader;
    if (!reader.read_head(input)) fail("the head is unfinished");
    auto exchange = std::make_shared<Exchange>(reader.head(), [] {});
    service_.admit(exchange->request);
    if (!reader.read_body(input)) fail("the body is unfinished");
    exchange->request.body = std::move(reader.body());
    keep_one_adapter();

    const int64_t last_step = models_.generator->model.status().steps + 16;
    service_.answer(exchange);
    std::string response;
    for (bool running = true; running; std::this_thread::sleep_for(std::chrono::microseconds(100))) {
      running = exchange.use_count() > 1;
      response += exchange->take().bytes;
      if (models_.generator->model.status().steps > last_step) service_.abandon(*exchange);
    }
    require(!failed_ && !response.starts_with("HTTP/1.1 5"), "no request is the server's fault: " + response);
    return response;
  }

 private:
  // Whatever the last request did, there is an adapter x with one example.
  void keep_one_adapter() const {
    const learn::LearnedFolder wanted(folder_.path(), "x");
    for (const std::string& name : models_.adapters->names()) {
      if (name != wanted.name() || wanted.head().examples > 1) models_.adapters->remove(name);
    }
    if (!wanted.exists()) wanted.append(std::vector<Example>{{.text = "ab"}}, std::nullopt);
  }

  TemporaryFolder folder_;
  LoadOptions load_{
      .settings = {{"engine.threads", "1"}, {"engine.device", "cpu"}, {"batching.maxTokens", "2"}}};
  server::Models models_{.generator = {{"tiny", Model("fixtures/llama", load_)}},
                         .embedder = {{"vectors", Embedder("fixtures/bert", load_)}},
                         .reranker = {{"ranker", Embedder("fixtures/bert-cross-encoder", load_)}},
                         .adapters = AdapterStore(folder_.path()),
                         .learning = LearnerOptions{.general_text = "Rain."}};
  std::atomic<bool> failed_ = false;
  server::ServerOptions options_{
      .origins = {"http://a.test"}, .parallel = 2, .log = [this](std::string_view line) {
        if (line.starts_with("error: ")) failed_ = true;
      }};
  server::Service service_{options_, models_};
};

std::string post(std::string_view path, std::string_view body) {
  return fmt::format("POST {} HTTP/1.1\r\nContent-Length: #\r\n\r\n{}", path, body);
}

}  // namespace

void run_request(std::string_view input) {
  static SocketlessServer site;
  std::string bytes(input);
  const size_t body = bytes.find("\r\n\r\n");
  if (const size_t length = bytes.find(": #"); length < body && body != std::string::npos)
    bytes.replace(length + 2, 1, std::to_string(bytes.size() - body - 4));
  try {
    const std::string response = site.answer(std::move(bytes));
    if (response.starts_with("HTTP/1.1 4")) fail("{}", response);
  } catch (const server::HttpError& refusal) {
    fail("{}", refusal.what());
  }
}

Seeds request_seeds() {
  Seeds seeds{
      "GET /v1/models/tiny?a=b HTTP/1.0\r\nHost: localhost:8080\r\nAuthorization: Bearer a\r\n\r\n",
      "HEAD /metrics HTTP/1.1\r\nHost: [::1]\r\nOrigin: http://a.test\r\nConnection: close\r\n\r\n",
      "OPTIONS /v1/messages HTTP/1.1\r\nOrigin: http://a.test\r\nAccess-Control-Request-Headers: a\r\n\r\n",
      "POST /tokenize HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\nf;a=b\r\n{\"content\":\"a\"}\r\n0\r\nA: "
      "b\r\n\r\n",
      "GET /v1/adapters/x HTTP/1.1\r\n\r\n",
      "DELETE /v1/adapters/x HTTP/1.1\r\n\r\n",
      post("/v1/adapters/x/rollback", R"({"version": 0})"),
      post("/v1/adapters/y/examples", "{\"prompt\": \"a\", \"completion\": \"b\"}\n{\"text\": \"cd\"}\n"),
      post("/v1/adapters/x/examples", R"({"style_only": true, "examples": [{"messages": [
{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}]}]})"),
      post("/v1/completions", R"({"model": "x@0:0.5+x", "prompt": "a", "max_tokens": 1})")};
  for (const auto& [path, body] : server::kRequests) seeds.push_back(post(path, body));
  return seeds;
}

}  // namespace isotone::fuzz
