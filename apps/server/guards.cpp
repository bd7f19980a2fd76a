#include "server/guards.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/lowercase.h"

namespace isotone::server {
namespace {

bool allows(const std::vector<std::string>& allowed, std::string_view name) {
  return std::any_of(allowed.begin(), allowed.end(), [&](std::string_view entry) {
    if (entry.ends_with('/')) entry.remove_suffix(1);
    return entry == "*" || lowercase(entry) == name;
  });
}

std::string_view without_port(std::string_view host) {
  const size_t last = host.find_last_not_of("0123456789");
  return last != std::string_view::npos && host[last] == ':' ? host.substr(0, last) : host;
}

// Only a name can be rebound, and browsers never look up localhost.
bool cannot_be_rebound(std::string_view host) {
  const bool version_4 = host.find_first_not_of("0123456789.") == std::string_view::npos;
  const bool version_6 =
      host.starts_with('[') && host.find_first_not_of("[]0123456789abcdef:.") == std::string_view::npos;
  return version_4 || version_6 || host == "localhost" || host.ends_with(".localhost");
}

// Its time depends only on the length of the guess.
bool is_key(std::string_view guess, std::string_view key) {
  size_t difference = guess.size() ^ key.size();
  for (size_t i = 0; i < guess.size(); ++i) {
    const volatile auto bits = static_cast<unsigned char>(guess[i] ^ key[i % key.size()]);
    difference |= bits;
  }
  return difference == 0;
}

}  // namespace

void check_site(const HttpRequest& request, const ServerOptions& options) {
  const std::string host = lowercase(request.header("host"));
  const std::string_view name = without_port(host);
  if (!cannot_be_rebound(name) && name != lowercase(options.host) && !allows(options.hosts, name)) {
    throw HttpError(
        403, fmt::format("the host name \"{}\" is not allowed; start the server with --allow-host NAME",
                         excerpt(name)));
  }
  const std::string origin = lowercase(request.header("origin"));
  const bool own = origin.empty() || origin == "http://" + host || origin == "https://" + host;
  if (!own && !allows(options.origins, origin)) {
    throw HttpError(
        403, fmt::format("pages of \"{}\" are not allowed; start the server with --allow-origin ORIGIN",
                         excerpt(origin)));
  }
}

void check_key(const HttpRequest& request, const ServerOptions& options) {
  if (options.api_key.empty()) return;
  constexpr std::string_view kScheme = "bearer ";
  const std::string_view authorization = request.header("authorization");
  const bool bearer = lowercase(authorization.substr(0, kScheme.size())) == kScheme;
  if (bearer && is_key(authorization.substr(kScheme.size()), options.api_key)) return;
  if (is_key(request.header("x-api-key"), options.api_key)) return;
  throw HttpError(401,
                  "the API key is missing or wrong; send it as `Authorization: Bearer KEY` or as `x-api-key`",
                  "", "invalid_api_key");
}

Headers cross_origin_headers(const HttpRequest& request, const ServerOptions& options) {
  const std::string_view origin = request.header("origin");
  if (origin.empty() || !allows(options.origins, lowercase(origin))) return {};
  Headers headers{{"Access-Control-Allow-Origin", std::string(origin)}, {"Vary", "Origin"}};
  if (request.method != "OPTIONS") return headers;
  headers.emplace_back("Access-Control-Allow-Methods", "GET, POST, DELETE");
  headers.emplace_back("Access-Control-Allow-Headers", request.header("access-control-request-headers"));
  headers.emplace_back("Access-Control-Max-Age", "600");
  return headers;
}

}  // namespace isotone::server
