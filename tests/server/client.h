// A server on a free port, and a client that sends it exact bytes.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>

#include "server/field.h"
#include "server/server.h"

namespace isotone::server {

// JSON text, parsed.
class Document {
 public:
  explicit Document(std::string_view text) : tree_(std::make_shared<JsonNode>(parse_tree(text))) {}
  Field root() const { return Field(*tree_); }
  // Such as "choices.0.text". A string is given without its quotes, and anything else as JSON.
  std::string at(std::string_view path) const;

 private:
  std::shared_ptr<JsonNode> tree_;
};

struct Response {
  int status = 0;  // 0 if the connection closed first
  std::map<std::string, std::string> headers;
  std::string body;

  std::string at(std::string_view path) const { return Document(body).at(path); }
  std::vector<Document> events() const;
};

class Client {
 public:
  explicit Client(int port);
  ~Client() { leave(); }
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;

  void send(std::string_view bytes) const;
  Response receive_head();
  Response receive();
  // Waits for the server to close the connection, and discards what comes before.
  bool sees_close();
  void leave();

 private:
  bool fill();
  std::string take(size_t size);
  std::string take_line();

  int socket_;
  std::string input_;
};

// `headers` are whole lines.
std::string request_text(std::string_view method, std::string_view path, std::string_view body = "",
                         std::string_view headers = "");

// The tiny fixtures, loaded once: a generator, an embedder and a cross-encoder.
const Models& tiny_models();

class TestServer {
 public:
  explicit TestServer(ServerOptions options = {}, const Models& models = tiny_models());
  ~TestServer();

  int port() const { return server_.port(); }
  void stop() { server_.stop(); }
  std::string log() const;

  Response exchange(std::string_view bytes) const;
  Response get(std::string_view path, std::string_view headers = "") const;
  Response post(std::string_view path, std::string_view body, std::string_view headers = "") const;
  // Until /metrics has this line, without the common prefix.
  void wait_for(std::string_view metric) const;

 private:
  ServerOptions with_log(ServerOptions options);

  mutable std::mutex mutex_;
  std::string log_;
  Server server_;
  std::thread thread_;
};

}  // namespace isotone::server
