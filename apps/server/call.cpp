#include "server/call.h"

#include <fmt/core.h>

#include <algorithm>
#include <new>
#include <random>

#include "server/guards.h"

namespace isotone::server {
namespace {

constexpr int kClientLeft = 499;

// These concern billing, storage, routing or speed at a hosted service. docs/server.md lists them.
// clang-format off
constexpr std::string_view kFieldsWithoutEffect[] = {
    "cache_control", "cache_prompt", "client_metadata", "diagnostics", "inference_geo", "max_tool_calls",
    "metadata", "model", "prediction", "prompt_cache_key", "prompt_cache_options", "prompt_cache_retention",
    "safety_identifier", "service_tier", "speed", "store", "stream_options", "user", "verbosity"};
// clang-format on

template <class Names>
bool contains(const Names& names, std::string_view name) {
  return std::find(std::begin(names), std::end(names), name) != std::end(names);
}

template <class Kind>
const Served<Kind>& require(const std::optional<Served<Kind>>& model, std::string_view complaint) {
  if (!model) throw HttpError(400, fmt::format("this server has no model {}", complaint), "model");
  return *model;
}

JsonText openai_error(const HttpError& error) {
  return object({{"error", object({{"message", error.what()},
                                   {"type", error.status >= 500 ? "server_error" : "invalid_request_error"},
                                   {"param", text_or_null(error.param)},
                                   {"code", text_or_null(error.code)}})}});
}

JsonText anthropic_error(const HttpError& error) {
  static constexpr std::pair<int, std::string_view> kTypes[] = {
      {401, "authentication_error"}, {403, "permission_error"}, {404, "not_found_error"},
      {413, "request_too_large"},    {500, "api_error"},        {503, "overloaded_error"}};
  std::string_view type = "invalid_request_error";
  for (const auto& [status, name] : kTypes) type = status == error.status ? name : type;
  // Agents look for these words, and then shorten the conversation.
  const std::string start = error.code == "context_length_exceeded" ? "prompt is too long: " : "";
  return object({{"type", "error"}, {"error", object({{"type", type}, {"message", start + error.what()}})}});
}

}  // namespace

Call::Call(Site& shared, std::shared_ptr<Exchange> exchange, std::string_view route, Dialect dialect)
    : site(shared), exchange_(std::move(exchange)), route_(route), dialect_(dialect) {}

Call::~Call() { record(kClientLeft); }

double Call::seconds() const {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - arrival_).count();
}

Field Call::body() {
  if (!body_) body_ = parse_tree(request().body);
  Field root(*body_);
  if (!root.is_object()) root.reject("must be a JSON object");
  return root;
}

void Call::check_fields() {
  for (const Field& field : body().members()) {
    if (!field || field.was_asked_for() || contains(kFieldsWithoutEffect, field.key())) continue;
    if (contains(site.options.ignored_fields, field.key())) continue;
    field.reject("is not supported; leave it out, or start the server with --ignore-field NAME");
  }
}

const Served<Model>& Call::generator() const { return require(site.models.generator, "that generates text"); }

const Served<Embedder>& Call::embedder() const {
  return require(site.models.embedder, "for embeddings; start it with --embedding-model MODEL");
}

const Served<Embedder>& Call::reranker() const {
  return require(site.models.reranker, "for reranking; start it with --rerank-model MODEL");
}

const ModelChoice& Call::choice() {
  generator();
  if (!choice_) choice_ = choose_model(body()["model"], site.models);
  return *choice_;
}

void Call::respond(HttpResponse response) {
  add_headers(response);
  record(response.status);
  exchange_->respond(response);
}

void Call::event(std::string_view name, const JsonText& data) {
  if (!std::exchange(streaming_, true)) {
    HttpResponse head{.type = "text/event-stream; charset=utf-8", .headers = {{"X-Accel-Buffering", "no"}}};
    add_headers(head);
    exchange_->begin_stream(head);
  }
  exchange_->send(name.empty() ? fmt::format("data: {}\n\n", data.text())
                               : fmt::format("event: {}\ndata: {}\n\n", name, data.text()));
}

void Call::end_stream(std::string_view farewell, int status) {
  record(status);
  exchange_->end_stream(farewell);
}

void Call::fail(const HttpError& error) {
  if (recorded_) return;
  // Any other message may quote the user.
  if (error.status == 500 && site.options.log) site.options.log(fmt::format("error: {}", error.what()));
  const JsonText json = dialect_ == Dialect::openai ? openai_error(error) : anthropic_error(error);
  if (streaming_) {
    event(dialect_ == Dialect::openai ? "" : "error", json);
    return end_stream("", error.status);
  }
  HttpResponse response{.status = error.status, .body = json.text()};
  if (error.status == 401) response.headers.emplace_back("WWW-Authenticate", "Bearer");
  if (error.status == 405)
    response.headers.emplace_back("Allow", request().method == "POST" ? "GET" : "POST");
  if (error.status == 503) response.headers.emplace_back("Retry-After", "1");
  respond(std::move(response));
}

HttpError Call::current_error() const {
  try {
    throw;
  } catch (const HttpError& error) {
    return error;
  } catch (const Error& error) {
    if (error.kind() == Error::Kind::too_long) return {400, error.what(), "", "context_length_exceeded"};
    return {accepted && error.kind() == Error::Kind::failure ? 500 : 400, error.what()};
  } catch (const std::bad_alloc&) {
    return {503, "the server is out of memory; try again shortly, or with a smaller request"};
  } catch (const std::exception& error) {
    return {500, error.what()};
  }
}

void Call::add_headers(HttpResponse& response) const {
  for (auto& header : cross_origin_headers(request(), site.options))
    response.headers.push_back(std::move(header));
}

void Call::record(int status) {
  if (std::exchange(recorded_, true)) return;
  if (abandoned()) status = kClientLeft;
  site.metrics.add_request(route_, status, usage, seconds());
  if (!site.options.log) return;
  std::string line =
      request().method.empty() ? "-" : excerpt(request().method) + " " + excerpt(request().path);
  line += fmt::format(" {} {:.0f} ms", status, 1000 * seconds());
  if (usage.prompt > 0) {
    line +=
        fmt::format(", {} prompt tokens ({} cached), {} new", usage.prompt, usage.cached, usage.generated);
  }
  site.options.log(line);
}

int64_t unix_seconds() {
  return std::chrono::duration_cast<std::chrono::seconds>(std::chrono::system_clock::now().time_since_epoch())
      .count();
}

std::string new_id(std::string_view prefix) {
  std::random_device random;
  return fmt::format("{}{:08x}{:08x}{:08x}", prefix, random(), random(), random());
}

}  // namespace isotone::server
