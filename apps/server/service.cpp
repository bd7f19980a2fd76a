#include "server/service.h"

#include <fmt/core.h>

#include "server/guards.h"
#include "server/routes.h"

namespace isotone::server {
namespace {

struct Route {
  std::string_view method;
  std::string_view path;  // a * stands for any name
  void (*run)(Call& call) = nullptr;
  bool needs_key = true;

  bool runs_on_worker() const { return method == "POST" || path.starts_with("/v1/adapters"); }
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
    {"GET", "/v1/adapters", list_adapters},
    {"POST", "/v1/adapters/*/examples", add_examples},
    {"POST", "/v1/adapters/*/rollback", roll_back_adapter},
    {"GET", "/v1/adapters/*/adapter_config.json", adapter_config},
    {"GET", "/v1/adapters/*/adapter_model.safetensors", adapter_weights},
    {"GET", "/v1/adapters/*", describe_adapter},
    {"DELETE", "/v1/adapters/*", delete_adapter},
    {"GET", "/metrics", metrics},
    {"GET", "/health", health, false},
};

// Clients differ on whether the version is part of the address they are given, so any will do.
std::string_view plain(std::string_view path) {
  while (path.starts_with("/v1/") || path.starts_with("/v2/")) path.remove_prefix(3);
  if (path.ends_with('/')) path.remove_suffix(1);
  return path;
}

bool matches(std::string_view pattern, std::string_view path) {
  const size_t star = pattern.find('*');
  if (star == std::string_view::npos) return path == pattern;
  return path.size() >= pattern.size() && path.starts_with(pattern.substr(0, star)) &&
         path.ends_with(pattern.substr(star + 1));
}

// Of the first path that matches: the route with the request's method, or else any.
const Route* find_route(const HttpRequest& request) {
  if (is_page(request.path)) return &kPage;
  const Route* found = nullptr;
  for (const Route& route : kRoutes) {
    if (found == nullptr ? matches(plain(route.path), plain(request.path))
                         : route.path == found->path && route.method == request.method) {
      found = &route;
    }
  }
  return found;
}

void run_route(const Route& route, Call& call) {
  const int weight = route.method == "POST" ? 1 : 0;
  call.site.working += weight;
  try {
    route.run(call);
  } catch (const std::exception&) {
    call.fail(call.current_error());
  }
  call.site.working -= weight;
}

std::unique_ptr<Learner> start_learner(Site& site) {
  LearnerOptions options = *site.models.learning;
  options.busy = [&site] { return site.working > 0; };
  options.on_news = [&site](const std::string& name, std::string_view news) {
    if (site.options.log) site.options.log(fmt::format("adapter {}: {}", name, news));
  };
  return std::make_unique<Learner>(site.models.generator->model, *site.models.adapters, std::move(options));
}

}  // namespace

Service::Service(const ServerOptions& options, Models models)
    : site_{.options = options,
            .models = std::move(models),
            .started = unix_seconds(),
            .workers = WorkerPool(options.parallel, options.queue)} {
  if (site_.models.learning) site_.learner = start_learner(site_);
}

void Service::admit(const HttpRequest& head) const {
  check_site(head, site_.options);
  const Route* route = find_route(head);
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
  const Route& route = *find_route(exchange->request);
  const std::shared_ptr<Call> call = make_call(exchange);
  if (exchange->request.method == "OPTIONS") {
    call->respond({.type = "text/plain", .headers = {{"Allow", std::string(route.method)}}});
  } else if (!route.runs_on_worker()) {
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
  const Route* route = find_route(request);
  const bool anthropic =
      plain(request.path).starts_with("/messages") || !request.header("anthropic-version").empty();
  return std::make_shared<Call>(site_, exchange, route != nullptr ? route->path : "other",
                                anthropic ? Dialect::anthropic : Dialect::openai);
}

}  // namespace isotone::server
