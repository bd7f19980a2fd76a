#include "server/service.h"

#include <fmt/core.h>

#include "server/guards.h"
#include "server/routes.h"

namespace isotone::server {
namespace {

struct Route {
  std::string_view method;  // a POST runs on a worker
  std::string_view path;    // a final * stands for any name
  void (*run)(Call& call) = nullptr;
  bool needs_key = true;
};

constexpr Route kPage{"GET", "/", page, false};
constexpr Route kRoutes[] = {
    {"POST", "/v1/chat/completions", chat_completions},
    {"POST", "/v1/completions", completions},
    {"POST", "/v1/responses", responses},
    {"POST", "/v1/messages", messages},
    {"POST", "/v1/messages/count_tokens", count_message_tokens},
    {"POST", "/v1/embeddings", embeddings},
    {"POST", "/v1/rerank", rerank},
    {"POST", "/tokenize", tokenize},
    {"POST", "/detokenize", detokenize},
    {"GET", "/v1/models", list_models},
    {"GET", "/v1/models/*", describe_model},
    {"GET", "/metrics", metrics},
    {"GET", "/health", health, false},
};

// Clients differ on whether the version is part of the address they are given, so any will do.
std::string_view plain(std::string_view path) {
  while (path.starts_with("/v1/") || path.starts_with("/v2/")) path.remove_prefix(3);
  if (path.ends_with('/')) path.remove_suffix(1);
  return path;
}

const Route* find_route(std::string_view path) {
  if (is_page(path)) return &kPage;
  for (const Route& route : kRoutes) {
    const std::string_view own = plain(route.path);
    if (own.ends_with('*') ? plain(path).starts_with(own.substr(0, own.size() - 1)) : plain(path) == own)
      return &route;
  }
  return nullptr;
}

void run_route(const Route& route, Call& call) {
  try {
    route.run(call);
  } catch (const std::exception&) {
    call.fail(call.current_error());
  }
}

}  // namespace

Service::Service(const ServerOptions& options, Models models)
    : site_{.options = options,
            .models = std::move(models),
            .started = unix_seconds(),
            .workers = WorkerPool(options.parallel, options.queue)} {}

void Service::admit(const HttpRequest& head) const {
  check_site(head, site_.options);
  const Route* route = find_route(head.path);
  if (route == nullptr) {
    throw HttpError(404, fmt::format("there is no route {} {}", excerpt(head.method), excerpt(head.path)));
  }
  // A browser asks this before it sends the key.
  if (head.method == "OPTIONS") return;
  if (route->needs_key) check_key(head, site_.options);
  if ((head.method == "HEAD" ? "GET" : head.method) != route->method) {
    throw HttpError(405, fmt::format("{} takes {} requests", route->path, route->method));
  }
}

void Service::answer(const std::shared_ptr<Exchange>& exchange) {
  const Route& route = *find_route(exchange->request.path);
  const std::shared_ptr<Call> call = make_call(exchange);
  if (exchange->request.method == "OPTIONS") {
    call->respond({.type = "text/plain", .headers = {{"Allow", std::string(route.method)}}});
  } else if (route.method == "GET") {
    run_route(route, *call);
  } else if (!site_.workers.submit(exchange.get(), [&route, call] { run_route(route, *call); })) {
    call->fail(HttpError(
        503, fmt::format("the server is running {} requests and {} more are waiting; try again shortly",
                         site_.options.parallel, site_.options.queue)));
  }
}

void Service::refuse(const std::shared_ptr<Exchange>& exchange, const HttpError& error) {
  make_call(exchange)->fail(error);
}

void Service::abandon(Exchange& exchange) {
  exchange.abandon();
  site_.workers.withdraw(&exchange);
}

std::shared_ptr<Call> Service::make_call(const std::shared_ptr<Exchange>& exchange) {
  const HttpRequest& request = exchange->request;
  const Route* route = find_route(request.path);
  const bool anthropic =
      plain(request.path).starts_with("/messages") || !request.header("anthropic-version").empty();
  return std::make_shared<Call>(site_, exchange, route != nullptr ? route->path : "other",
                                anthropic ? Dialect::anthropic : Dialect::openai);
}

}  // namespace isotone::server
