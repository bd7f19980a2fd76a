// One request as a route sees it: its fields, the models, and the ways to answer.
#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "server/exchange.h"
#include "server/field.h"
#include "server/metrics.h"
#include "server/model_choice.h"
#include "server/server.h"
#include "server/worker_pool.h"

namespace isotone::server {

// What all calls share.
struct Site {
  const ServerOptions& options;
  const Models models;
  const int64_t started;  // in seconds since 1970
  Metrics metrics;
  std::atomic<int> working = 0;  // POST requests that are running, to which the learner gives way
  std::unique_ptr<Learner> learner;
  WorkerPool workers;  // last, so that its tasks end before the rest does
};

// Whose format errors take.
enum class Dialect { openai, anthropic };

// It is counted and logged when its answer ends, or else when it is destroyed.
class Call {
 public:
  Call(Site& shared, std::shared_ptr<Exchange> exchange, std::string_view route, Dialect dialect);
  ~Call();
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  Site& site;
  Usage usage;
  // Whether the model has accepted the request, so that a later failure is not the client's fault.
  std::atomic<bool> accepted = false;

  const HttpRequest& request() const { return exchange_->request; }
  bool abandoned() const { return exchange_->abandoned(); }
  double seconds() const;

  Field body();
  // Throws for a field of the body that was never asked for, unless it is known to have no effect.
  void check_fields();

  // Each throws if the server has no such model.
  const Served<Model>& generator() const;
  const Served<Embedder>& embedder() const;
  const Served<Embedder>& reranker() const;
  // Of the generator. The first call settles the versions, for the rest of the request.
  const ModelChoice& choice();

  void respond(HttpResponse response);
  void reply(const JsonText& json) { respond({.body = json.text()}); }
  // The first event begins a stream. `name` may be empty.
  void event(std::string_view name, const JsonText& data);
  bool streaming() const { return streaming_; }
  // `farewell` is sent as it is.
  void end_stream(std::string_view farewell = "", int status = 200);
  void fail(const HttpError& error);

  // The exception in flight, as the client is to hear of it.
  HttpError current_error() const;

 private:
  void add_headers(HttpResponse& response) const;
  void record(int status);

  std::shared_ptr<Exchange> exchange_;
  std::string_view route_;
  Dialect dialect_;
  std::chrono::steady_clock::time_point arrival_ = std::chrono::steady_clock::now();
  std::optional<JsonNode> body_;
  std::optional<ModelChoice> choice_;
  bool streaming_ = false;
  bool recorded_ = false;
};

int64_t unix_seconds();
// `prefix` and 24 random hexadecimal digits.
std::string new_id(std::string_view prefix);

}  // namespace isotone::server
