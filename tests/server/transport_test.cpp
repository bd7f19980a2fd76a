#include <fmt/core.h>
#include <gmock/gmock.h>

#include <future>

#include "server/client.h"
#include "server/exchange.h"
#include "server/request_limits.h"

namespace isotone::server {
namespace {

using std::chrono::milliseconds;
using testing::HasSubstr;
using testing::Not;

constexpr std::string_view kHello = R"({"content": "Hello"})";
constexpr std::string_view kShort = R"({"prompt": "Hello", "max_tokens": 3, "temperature": 0})";
// A stream that runs far longer than any test waits.
constexpr std::string_view kEndless =
    R"({"prompt": "Hello", "max_tokens": 2000, "n": 128, "ignore_eos": true, "stream": true})";

TEST(Transport, ReadsChunkedBodiesAByteAtATime) {
  const TestServer server;
  Client client(server.port());
  for (const char byte :
       std::string_view("POST /tokenize?beta=true HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"
                        "5\r\n{\"con\r\nf;note=1\r\ntent\": \"Hello\"}\r\n0\r\n\r\n")) {
    client.send({&byte, 1});
  }
  EXPECT_EQ(client.receive().body, server.post("/tokenize", kHello).body);
}

TEST(Transport, AsksForTheBodyOnlyOfARequestThatItWillTake) {
  const TestServer server({.api_key = "secret"});
  const auto head = [](std::string_view key) {
    return fmt::format(
        "POST /tokenize HTTP/1.1\r\nx-api-key: {}\r\nExpect: 100-continue\r\nContent-Length: {}\r\n\r\n", key,
        kHello.size());
  };
  Client client(server.port());
  client.send(head("secret"));
  EXPECT_EQ(client.receive_head().status, 100);
  client.send(kHello);
  EXPECT_EQ(client.receive().status, 200);
  EXPECT_EQ(server.exchange(head("wrong")).status, 401);
}

TEST(Transport, AnswersPipelinedRequestsInOrder) {
  const TestServer server;
  Client client(server.port());
  client.send(request_text("POST", "/v1/completions", kShort) + "\r\n" + request_text("HEAD", "/health") +
              request_text("POST", "/tokenize", "{") +
              request_text("GET", "/health", "", "Connection: close\r\n"));
  EXPECT_EQ(client.receive().at("object"), "text_completion");
  EXPECT_EQ(client.receive_head().status, 200);
  EXPECT_EQ(client.receive().status, 400);
  EXPECT_EQ(client.receive().at("status"), "ok");
  EXPECT_TRUE(client.sees_close());
}

TEST(Transport, StreamsToAnOldClientWithoutChunks) {
  const std::string_view body = R"({"prompt": "Hello", "max_tokens": 2, "stream": true})";
  const Response response = TestServer().exchange(
      fmt::format("POST /v1/completions HTTP/1.0\r\nContent-Length: {}\r\n\r\n{}", body.size(), body));
  EXPECT_THAT(response.body, testing::StartsWith("data: {"));
  EXPECT_THAT(response.body, testing::EndsWith("data: [DONE]\n\n"));
}

TEST(Transport, RefusesWhatIsTooLargeOrMalformed) {
  const TestServer server;
  const std::string post = "POST /tokenize HTTP/1.1\r\n";
  const std::string chunked = post + "Transfer-Encoding: chunked\r\n\r\n";
  std::string many_headers = post;
  while (many_headers.size() <= kMaxHeadBytes) many_headers += "X: " + std::string(100, 'x') + "\r\n";
  const std::pair<std::string, int> cases[] = {
      {post + fmt::format("Content-Length: {}\r\n\r\n", kMaxBodyBytes + 1), 413},
      {chunked + fmt::format("{:x}\r\n", kMaxBodyBytes + 1), 413},
      {post + "X: " + std::string(3 * kMaxHeadBytes, 'x'), 431},
      {many_headers, 431},
      {chunked + "1;" + std::string(3 * kMaxHeadBytes, 'x'), 400},
      {chunked + "zz\r\n", 400},
      {post + "Content-Length: -1\r\n\r\n", 400},
      {post + "Content-Length: 1\r\nContent-Length: 2\r\n\r\n", 400},
      {post + "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n", 400},
      {post + "Transfer-Encoding: gzip\r\n\r\n", 400},
      {post + "Content-Encoding: gzip\r\nContent-Length: 0\r\n\r\n", 415},
      {"\x16\x03\x01 not HTTP\r\n\r\n", 400},
      {request_text("POST", "/tokenize", std::string(kMaxJsonNesting + 1, '[')), 400},
      {request_text("GET", "/../CMakeLists.txt"), 404},
      {request_text("GET", "/tokenize"), 405},
  };
  for (const auto& [bytes, status] : cases) {
    const Response response = server.exchange(bytes);
    EXPECT_EQ(response.status, status) << excerpt(bytes) << response.body;
    EXPECT_NE(response.at("error.message"), "null");
  }
}

TEST(Transport, DropsClientsThatStall) {
  const TestServer server({.idle = milliseconds(100)});
  Client silent(server.port());
  EXPECT_EQ(server.exchange("POST /tokenize HTTP/1.1\r\nHo").status, 408);
  EXPECT_EQ(server.exchange("POST /tokenize HTTP/1.1\r\nContent-Length: 9\r\n\r\n{").status, 408);
  EXPECT_TRUE(silent.sees_close());
}

TEST(Transport, MakesAStreamWaitForItsReader) {
  Exchange exchange({.takes_chunks = true}, [] {});
  const std::string event(kMaxUnsentBytes / 4, 'x');
  auto writer = std::async(std::launch::async, [&] {
    while (!exchange.abandoned()) exchange.send(event);
  });
  for (size_t taken = 0; taken < 4 * kMaxUnsentBytes;) {
    std::this_thread::sleep_for(milliseconds(10));
    const size_t size = exchange.take().bytes.size();
    EXPECT_LT(size, kMaxUnsentBytes + 2 * event.size());
    taken += size;
  }
  exchange.abandon();
}

TEST(Transport, RefusesConnectionsBeyondItsLimit) {
  const TestServer server({.connections = 2});
  const Client one(server.port());
  const Client two(server.port());
  Response refusal = server.get("/health");
  EXPECT_EQ(refusal.status, 503);
  EXPECT_EQ(refusal.headers["retry-after"], "1");
}

TEST(Transport, QueuesThenRefusesAndForgetsClientsThatLeave) {
  const TestServer server({.parallel = 1, .queue = 1});
  Client running(server.port());
  running.send(request_text("POST", "/v1/completions", kEndless));
  ASSERT_EQ(running.receive_head().status, 200);
  Client queued(server.port());
  queued.send(request_text("POST", "/v1/completions", kShort));
  server.wait_for("requests_queued 1");
  EXPECT_EQ(server.post("/v1/completions", kShort).status, 503);
  EXPECT_EQ(server.post("/v1/messages", "{}").at("error.type"), "overloaded_error");

  queued.leave();
  server.wait_for("requests_queued 0");
  Client next(server.port());
  next.send(request_text("POST", "/v1/completions", kShort));
  running.leave();
  EXPECT_EQ(next.receive().status, 200);
  server.wait_for(R"(requests_total{route="/v1/completions",status="499"} 2)");
}

TEST(Transport, AnswersWhatItHasBeforeItStops) {
  TestServer server({.parallel = 1});
  Client idle(server.port());
  Client running(server.port());
  running.send(request_text("POST", "/v1/completions", kEndless));
  ASSERT_EQ(running.receive_head().status, 200);
  Client queued(server.port());
  queued.send(request_text("POST", "/v1/completions", kShort));
  server.wait_for("requests_queued 1");

  server.stop();
  EXPECT_TRUE(idle.sees_close());
  running.leave();
  Response response = queued.receive();
  EXPECT_EQ(response.at("usage.completion_tokens"), "3");
  EXPECT_EQ(response.headers["connection"], "close");
}

TEST(Transport, CancelsWhatOutlastsTheDrain) {
  TestServer server({.parallel = 1, .drain = milliseconds(1)});
  Client running(server.port());
  running.send(request_text("POST", "/v1/completions", kEndless));
  ASSERT_EQ(running.receive_head().status, 200);
  server.stop();
  EXPECT_TRUE(running.sees_close());
}

TEST(Transport, NamesABusyPort) {
  const TestServer first;
  EXPECT_THAT(
      [&] { Server({.port = first.port()}); },
      testing::ThrowsMessage<Error>(HasSubstr(fmt::format("port {}: Address already in use", first.port()))));
}

TEST(Transport, LogsNoTextOfTheUser) {
  const TestServer server;
  server.post("/v1/completions?key=private", R"({"prompt": "private", "max_tokens": 1})");
  server.post("/v1/chat/completions", R"({"messages": [{"role": "private"}]})");
  EXPECT_THAT(server.log(), HasSubstr("POST /v1/completions 200"));
  EXPECT_THAT(server.log(), HasSubstr("POST /v1/chat/completions 400"));
  EXPECT_THAT(server.log(), Not(HasSubstr("private")));
}

}  // namespace
}  // namespace isotone::server
