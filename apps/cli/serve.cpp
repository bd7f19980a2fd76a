#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <mutex>
#include <set>
#include <utility>

#include "cli/commands.h"
#include "cli/input.h"
#include "cli/load_options.h"
#include "cli/output.h"
#include "server/server.h"

namespace isotone::cli {
namespace {

constexpr int kLastPort = 65535;
constexpr int kMostParallel = 1024;
constexpr int kLongestQueue = 65536;
constexpr int kSecondsInADay = 86400;
// Of the memory budget, for threads, sockets and requests.
constexpr int64_t kServerReserve = 48 << 20;

int count_between(const Arguments& arguments, std::string_view name, int64_t otherwise, int least, int most) {
  const int value = arguments.count(name, static_cast<int>(otherwise));
  if (value < least || value > most) wrong_usage(fmt::format("{} must be from {} to {}", name, least, most));
  return value;
}

std::string read_key(const Arguments& arguments) {
  // An unset variable in a script must not leave the server open.
  if (arguments.has("--api-key") && arguments.text("--api-key").empty())
    wrong_usage("--api-key must not be empty");
  const char* from_environment = std::getenv("ISOTONE_API_KEY");
  const bool flagged = arguments.has("--api-key") || from_environment == nullptr;
  std::string key = flagged ? arguments.text("--api-key") : from_environment;
  // As $(cat FILE) gives it from a file saved on Windows. No client could send that.
  if (key.find_first_of("\r\n\xFE\xFF") != std::string::npos || key.starts_with("\xEF\xBB\xBF")) {
    wrong_usage(fmt::format("{} has a line end or a byte-order mark; save its file as plain UTF-8 with LF",
                            flagged ? "--api-key" : "ISOTONE_API_KEY"));
  }
  return key;
}

server::ServerOptions server_options(const Arguments& arguments) {
  const auto all = [&](std::string_view name) {
    return std::vector(arguments.all(name).begin(), arguments.all(name).end());
  };
  server::ServerOptions options{.api_key = read_key(arguments),
                                .origins = all("--allow-origin"),
                                .hosts = all("--allow-host"),
                                .ignored_fields = all("--ignore-field"),
                                .truncate = arguments.has("--truncate"),
                                .stop_on_signals = true,
                                .log = [](std::string_view line) { note(fmt::format("{}\n", line)); }};
  if (arguments.has("--host")) options.host = arguments.text("--host");
  if (options.host.empty()) wrong_usage("--host must not be empty");
  options.port = count_between(arguments, "--port", options.port, 0, kLastPort);
  options.parallel = count_between(arguments, "--parallel", options.parallel, 1, kMostParallel);
  options.queue = count_between(arguments, "--queue", options.queue, 1, kLongestQueue);
  options.connections = std::max(options.connections, (options.parallel + options.queue) * 3 / 2);
  using std::chrono::seconds;
  options.idle = seconds(count_between(arguments, "--idle", options.idle / seconds(1), 1, kSecondsInADay));
  return options;
}

// A hub name as it is, and a path without its folders, which are no business of clients.
std::string public_name(const std::string& model) {
  std::error_code absent;
  if (!std::filesystem::exists(model, absent)) return model;
  const std::filesystem::path path = std::filesystem::absolute(model).lexically_normal();
  return (path.has_filename() ? path : path.parent_path()).filename();
}

// Settings are for MODEL, so a second model shares only the device and the threads.
void add_companion(const Arguments& arguments, std::string_view flag, LoadOptions options, bool scores,
                   ModelKind main, std::optional<server::Served<Embedder>>& place) {
  if (!arguments.has(flag)) return;
  if (main == (scores ? ModelKind::cross_encoder : ModelKind::embedder))
    wrong_usage(fmt::format("MODEL already does the job of {}; leave one out", flag));
  options.config_file.clear();
  std::erase_if(options.settings, [](const Setting& setting) {
    return setting.key != "engine.device" && setting.key != "engine.threads";
  });
  const std::string name = arguments.text(flag);
  if ((kind_of_model(name, options) == ModelKind::cross_encoder) != scores) {
    wrong_usage(fmt::format("{}: {} is {}a cross-encoder", flag, name, scores ? "not " : ""));
  }
  place = {public_name(name), Embedder(name, options)};
}

// An agent sends the same tools in every request, and would draw the same warnings each time.
std::function<void(std::string_view)> without_repeats(std::function<void(std::string_view)> warn) {
  constexpr size_t kMostRemembered = 1024;
  struct Seen {
    std::mutex mutex;
    std::set<size_t> hashes;
  };
  return [warn = std::move(warn), seen = std::make_shared<Seen>()](std::string_view message) {
    const std::lock_guard lock(seen->mutex);
    if (seen->hashes.size() == kMostRemembered) seen->hashes.clear();
    if (seen->hashes.insert(std::hash<std::string_view>()(message)).second) warn(message);
  };
}

// Before the model loads, so that a mistake is found at once.
server::Models with_adapters(const Arguments& arguments) {
  constexpr int kMostRise = 1000;
  for (const auto& [flag, needed] :
       {std::pair("--learn", "--adapters"), std::pair("--general-text", "--learn"),
        std::pair("--general-rise", "--learn")}) {
    if (arguments.has(flag) && !arguments.has(needed)) wrong_usage(fmt::format("{} needs {}", flag, needed));
  }
  server::Models models;
  const std::string folder = arguments.text("--adapters");
  if (arguments.has("--learn")) {
    LearnerOptions& learning = models.learning.emplace();
    if (arguments.has("--general-rise"))
      learning.general_rise = count_between(arguments, "--general-rise", 0, 0, kMostRise) / 100.0;
    if (const std::string file = arguments.text("--general-text"); arguments.has("--general-text")) {
      learning.general_text = read_text(file);
      if (learning.general_text.empty()) wrong_usage(fmt::format("--general-text: {} is empty", file));
    }
    std::error_code error;
    std::filesystem::create_directories(folder, error);
    if (error) throw Error(fmt::format("--adapters: cannot make {}: {}", folder, error.message()));
  }
  if (arguments.has("--adapters")) models.adapters.emplace(folder);
  return models;
}

server::Models load_models(const Arguments& arguments) {
  LoadOptions options = load_options(arguments);
  options.on_warning = without_repeats(options.on_warning);
  const std::string model = arguments.text("MODEL");
  const std::string name = arguments.has("--name") ? arguments.text("--name") : public_name(model);
  server::Models models = with_adapters(arguments);
  const ModelKind kind = kind_of_model(model, options);
  // They come first, so that MODEL's memory budget counts them.
  add_companion(arguments, "--embedding-model", options, /*scores=*/false, kind, models.embedder);
  add_companion(arguments, "--rerank-model", options, /*scores=*/true, kind, models.reranker);
  options = with_reserve(options, kServerReserve);
  if (kind == ModelKind::generator) {
    models.generator = {name, Model(model, options)};
  } else {
    if (models.adapters) wrong_usage("--adapters needs a MODEL that generates text");
    (kind == ModelKind::embedder ? models.embedder : models.reranker) =
        server::Served<Embedder>{name, Embedder(model, options)};
  }
  return models;
}

}  // namespace

void serve_command(const Arguments& arguments) {
  const server::ServerOptions options = server_options(arguments);
  server::Server server(options);
  if (!server.is_loopback() && options.api_key.empty()) {
    note("warning: anyone who can reach this machine can use the model; set --api-key\n");
  }
  server::Models models = load_models(arguments);
  server.run(std::move(models), [&] { print(fmt::format("listening on {}\n", server.url())); });
}

}  // namespace isotone::cli
