#include "server/client.h"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <sys/socket.h>
#include <unistd.h>

#include <chrono>
#include <stdexcept>

#include "base/lowercase.h"
#include "server/http.h"

namespace isotone::server {
namespace {

// Only so that a test fails rather than hangs.
constexpr int kPatienceSeconds = 120;

}  // namespace

std::string Document::at(std::string_view path) const {
  Field field = root();
  while (!path.empty()) {
    const std::string step(path.substr(0, path.find('.')));
    path.remove_prefix(std::min(step.size() + 1, path.size()));
    field = field.is_list() ? field.items().at(std::stoul(step)) : field[step];
  }
  return field.is_text() ? field.text() : field.json().text();
}

std::vector<Document> Response::events() const {
  constexpr std::string_view kStart = "data: {";
  std::vector<Document> events;
  for (size_t at = body.find(kStart); at != std::string::npos; at = body.find(kStart, body.find('\n', at))) {
    const size_t first = at + kStart.size() - 1;
    events.emplace_back(body.substr(first, body.find('\n', at) - first));
  }
  return events;
}

Client::Client(int port) : socket_(socket(AF_INET, SOCK_STREAM, 0)) {
  const timeval patience{.tv_sec = kPatienceSeconds};
  setsockopt(socket_, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
  const sockaddr_in address{
      .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  if (connect(socket_, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) leave();
}

void Client::send(std::string_view bytes) const {
  for (ssize_t sent = 0; sent >= 0 && !bytes.empty(); bytes.remove_prefix(std::max<ssize_t>(sent, 0))) {
    sent = ::send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
  }
}

Response Client::receive_head() {
  Response response;
  const std::string first = take_line();
  if (first.empty()) return response;
  response.status = std::stoi(first.substr(first.find(' ')));
  for (std::string line = take_line(); !line.empty(); line = take_line()) {
    response.headers[lowercase(line.substr(0, line.find(':')))] = line.substr(line.find(':') + 2);
  }
  return response;
}

Response Client::receive() {
  Response response = receive_head();
  if (response.headers.contains("content-length")) {
    response.body = take(std::stoul(response.headers["content-length"]));
  } else if (response.headers.contains("transfer-encoding")) {
    for (size_t size = 1; size > 0; take_line()) {
      size = std::stoul(take_line(), nullptr, 16);
      response.body += take(size);
    }
  } else {
    response.body = take(SIZE_MAX);
  }
  return response;
}

bool Client::sees_close() {
  errno = 0;
  take(SIZE_MAX);
  return errno != EAGAIN;
}

void Client::leave() {
  if (socket_ >= 0) close(std::exchange(socket_, -1));
}

bool Client::fill() {
  char bytes[16384];
  const ssize_t size = recv(socket_, bytes, sizeof bytes, 0);
  if (size > 0) input_.append(bytes, size);
  return size > 0;
}

std::string Client::take(size_t size) {
  while (input_.size() < size && fill()) {
  }
  std::string bytes = input_.substr(0, size);
  input_.erase(0, size);
  return bytes;
}

std::string Client::take_line() {
  while (input_.find("\r\n") == std::string::npos) {
    if (!fill()) return "";
  }
  std::string line = take(input_.find("\r\n"));
  take(2);
  return line;
}

std::string request_text(std::string_view method, std::string_view path, std::string_view body,
                         std::string_view headers) {
  return fmt::format("{} {} HTTP/1.1\r\n{}{}Content-Length: {}\r\n\r\n{}", method, path,
                     headers.starts_with("Host") ? "" : "Host: 127.0.0.1\r\n", headers, body.size(), body);
}

const Models& tiny_models() {
  static const LoadOptions kOptions{.settings = {{"engine.threads", "1"}, {"engine.device", "cpu"}}};
  static const Models kModels{.generator = {{"tiny", Model("fixtures/llama", kOptions)}},
                              .embedder = {{"vectors", Embedder("fixtures/bert", kOptions)}},
                              .reranker = {{"ranker", Embedder("fixtures/bert-cross-encoder", kOptions)}}};
  return kModels;
}

TestServer::TestServer(ServerOptions options, const Models& models)
    : server_(with_log(std::move(options))), thread_([this, models] { server_.run(models); }) {}

TestServer::~TestServer() {
  server_.stop();
  server_.stop();
  thread_.join();
}

std::string TestServer::log() const {
  const std::lock_guard lock(mutex_);
  return log_;
}

Response TestServer::exchange(std::string_view bytes) const {
  Client client(port());
  client.send(bytes);
  return client.receive();
}

Response TestServer::get(std::string_view path, std::string_view headers) const {
  return exchange(request_text("GET", path, "", headers));
}

Response TestServer::post(std::string_view path, std::string_view body, std::string_view headers) const {
  return exchange(request_text("POST", path, body, headers));
}

void TestServer::wait_for(std::string_view metric) const {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(kPatienceSeconds);
  while (get("/metrics").body.find(fmt::format("\nisotone_{}\n", metric)) == std::string::npos) {
    if (std::chrono::steady_clock::now() > deadline)
      throw std::runtime_error(fmt::format("never saw {}", metric));
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

ServerOptions TestServer::with_log(ServerOptions options) {
  options.port = 0;
  options.log = [this](std::string_view line) {
    const std::lock_guard lock(mutex_);
    log_.append(line) += '\n';
  };
  return options;
}

}  // namespace isotone::server
