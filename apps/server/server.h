// The HTTP server. docs/server.md describes its routes and limits.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "isotone/embedder.h"
#include "isotone/learner.h"
#include "isotone/model.h"

namespace isotone::server {

template <class Kind>
struct Served {
  std::string name;  // as clients see it
  Kind model;
};

// At least one model is set.
struct Models {
  std::optional<Served<Model>> generator;
  std::optional<Served<Embedder>> embedder;
  std::optional<Served<Embedder>> reranker;
  std::optional<AdapterStore> adapters;    // of the generator
  std::optional<LearnerOptions> learning;  // of those; the server supplies the callbacks
};

struct ServerOptions {
  std::string host = "127.0.0.1";
  int port = 8080;  // 0 for any that is free
  std::string api_key;
  std::vector<std::string> origins;         // of other sites' pages that may call; "*" for all
  std::vector<std::string> hosts;           // further names that a Host header may have; "*" for all
  std::vector<std::string> ignored_fields;  // of requests, which would otherwise be refused as unknown
  bool truncate = false;                    // cuts long texts to embed or rerank, unless a request says no

  int parallel = 64;  // requests that run at once
  int queue = 256;    // and that wait for their turn
  int connections = 512;
  std::chrono::milliseconds idle = std::chrono::seconds(60);
  std::chrono::milliseconds drain = std::chrono::seconds(60);

  bool stop_on_signals = false;                    // SIGINT and SIGTERM call stop()
  std::function<void(std::string_view line)> log;  // called from any thread
};

class Server {
 public:
  // Takes the port, or throws. Clients wait until run().
  explicit Server(ServerOptions options);
  ~Server();

  int port() const;
  std::string url() const;
  bool is_loopback() const;

  // Answers requests until stop(). Call it once. `on_ready` is called when even a signal would be heeded.
  void run(
      Models models, const std::function<void()>& on_ready = [] {});
  // Takes no more requests, and lets run() return when those it has are answered, or after
  // ServerOptions::drain. A second call cancels them. Safe from any thread.
  void stop();

 private:
  class Listener;
  std::unique_ptr<Listener> listener_;
};

}  // namespace isotone::server
