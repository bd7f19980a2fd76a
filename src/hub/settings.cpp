#include "hub/settings.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <initializer_list>
#include <optional>

#include "base/fail.h"
#include "base/lowercase.h"
#include "base/saved_text.h"
#include "system/mapped_file.h"

namespace isotone {
namespace {

namespace fs = std::filesystem;

// The value of the first variable that is set and not empty.
std::optional<std::string> variable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const char* value = std::getenv(name);
    if (value != nullptr && *value != '\0') return value;
  }
  return std::nullopt;
}

std::optional<fs::path> path_variable(std::initializer_list<const char*> names) {
  const std::optional<std::string> value = variable(names);
  if (!value) return std::nullopt;
  const std::optional<std::string> home = variable({"HOME"});
  return home && (*value == "~" || value->starts_with("~/")) ? *home + value->substr(1) : *value;
}

std::optional<fs::path> tools_home() {
  if (auto home = path_variable({"HF_HOME"})) return home;
  if (const auto cache = path_variable({"XDG_CACHE_HOME"})) return *cache / "huggingface";
  if (const auto home = path_variable({"HOME"})) return *home / ".cache" / "huggingface";
  return std::nullopt;
}

// A wheel's libcurl looks where the system that built it keeps them.
std::string system_certificates() {
  for (const char* path :
       {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem"}) {
    if (std::error_code absent; fs::exists(path, absent)) return path;
  }
  return {};
}

bool is_on(std::string_view text) {
  const std::string value = lowercase(text);
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

int read_stall_seconds(const std::string& value) {
  int seconds = 0;
  const char* end = value.data() + value.size();
  if (std::from_chars(value.data(), end, seconds).ptr != end || seconds <= 0) {
    fail("HF_HUB_DOWNLOAD_TIMEOUT is {:?}; set it to a whole number of seconds above 0", value);
  }
  return seconds;
}

}  // namespace

HubSettings HubSettings::from_environment() {
  const std::optional<fs::path> home = tools_home();
  const std::optional<fs::path> cache = path_variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"});
  if (!cache && !home) fail("there is no folder for downloads, because HOME is not set; set HF_HOME");
  HubSettings settings{
      .cache = cache ? *cache : home.value_or("") / "hub",
      .endpoint = variable({"HF_ENDPOINT"}).value_or("https://huggingface.co"),
      .offline = is_on(variable({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}).value_or("")),
      .token = variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}).value_or(""),
      .token_file = path_variable({"HF_TOKEN_PATH"}).value_or(home ? *home / "token" : ""),
      .certificate_file =
          variable({"REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"}).value_or(system_certificates()),
      .certificate_folder = variable({"SSL_CERT_DIR"}).value_or(""),
  };
  if (const auto seconds = variable({"HF_HUB_DOWNLOAD_TIMEOUT"}))
    settings.stall_seconds = read_stall_seconds(*seconds);
  while (settings.endpoint.ends_with('/')) settings.endpoint.pop_back();
  if (!settings.endpoint.starts_with("https://") && !settings.endpoint.starts_with("http://")) {
    fail("HF_ENDPOINT is {:?}; set it to an address that starts with https:// or http://", settings.endpoint);
  }
  return settings;
}

fs::path own_cache_folder() {
  if (const auto cache = path_variable({"ISOTONE_CACHE"})) return *cache;
  if (const auto cache = path_variable({"XDG_CACHE_HOME"})) return *cache / "isotone";
  if (const auto home = path_variable({"HOME"})) return *home / ".cache" / "isotone";
  fail("there is no folder for downloads, because HOME is not set; set ISOTONE_CACHE");
}

std::string HubSettings::read_token() const {
  std::error_code absent;
  const bool from_file = token.empty() && fs::is_regular_file(token_file, absent);
  const std::string source = from_file ? token_file.string() : "HF_TOKEN";
  std::string text = from_file ? decode_saved_text(MappedFile(source).text(), source) : token;
  text.erase(text.find_last_not_of(" \t\r\n") + 1);
  text.erase(0, text.find_first_not_of(" \t\r\n"));
  if (std::any_of(text.begin(), text.end(), [](unsigned char c) { return c <= ' ' || c > '~'; })) {
    fail("{}: a token is one word of ASCII; copy it again from the hub's settings", source);
  }
  return text;
}

}  // namespace isotone
