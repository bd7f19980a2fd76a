#include "hub/remote_rdrr.h"

#include <filesystem>

#include "base/fail.h"
#include "formats/json_fields.h"
#include "formats/model_file.h"
#include "formats/rdrr/manifest.h"
#include "hub/cached_repository.h"
#include "hub/download.h"
#include "system/file_lock.h"
#include "system/mapped_file.h"

namespace isotone {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kCacheVariable = "ISOTONE_CACHE";

std::string base_of(std::string_view url) {
  if (url.find_first_of("?#") != std::string_view::npos ||
      printable(url.substr(0, 120)) != url.substr(0, 120)) {
    fail_usage("{}: a base URL is ASCII, without a query or a fragment", printable(url));
  }
  if (url.ends_with(fmt::format("/{}", kRdrrManifest))) url.remove_suffix(kRdrrManifest.size());
  return std::string(url.substr(0, url.find_last_not_of('/') + 1));
}

std::string folder_for_url(std::string_view base) {
  Digest digest(HashAlgorithm::sha256);
  digest.add(base);
  return digest.finish().substr(0, 32);
}

// The hub's token is for the hub alone.
HubSettings settings_for(const std::string& base) {
  HubSettings settings = HubSettings::from_environment();
  if (!base.starts_with(settings.endpoint + "/")) {
    settings.token.clear();
    settings.token_file.clear();
  }
  settings.endpoint = base;
  return settings;
}

[[noreturn]] void explain(const HttpResult& result, std::string_view url) {
  if (result.certificate_failure) {
    fail("{}: cannot trust the server ({}); set SSL_CERT_FILE to your network's certificates", url,
         result.failure);
  }
  if (!result.failure.empty()) {
    fail("{}: cannot download it ({}); check the network and any proxy, then run again to resume", url,
         result.failure);
  }
  fail("{}: the server answered HTTP {}; give the URL of the folder that holds an RDRR model's {}", url,
       result.status, kRdrrManifest);
}

class RemoteModel {
 public:
  RemoteModel(std::string base, fs::path folder)
      : base_(std::move(base)),
        folder_(std::move(folder)),
        settings_(settings_for(base_)),
        http_(settings_) {}

  void fetch(const HubOptions& options) {
    update_manifest();
    const Field manifest = read_json_fields(folder_ / kRdrrManifest);
    const RdrrFiles files = list_rdrr_files(manifest);
    fetch_json(files.tokenizer, /*required=*/manifest["tokenizer"]["file"].is_text());
    if (!files.tensors.empty()) fetch_json(files.tensors, /*required=*/true);
    if (!options.weights) return;
    for (const RdrrFiles::Shard& shard : files.shards) fetch_shard(shard, files.algorithm, options);
  }

 private:
  std::string url_of(std::string_view name) const {
    return fmt::format("{}/{}", base_, escape_url_path(name));
  }

  // The cached files belong to the cached manifest, so they go when it changes.
  void update_manifest() {
    const fs::path path = folder_ / kRdrrManifest;
    const std::string url = url_of(kRdrrManifest);
    if (settings_.offline) {
      if (!file_exists(path)) fail_offline(url);
      return;
    }
    std::string text;
    const HttpResult result = download_text(http_, url, kMaxJsonBytes, text);
    if (!result.succeeded()) {
      reachable_ = false;
      if (!file_exists(path) || (result.status != 0 && result.status < 500)) explain(result, url);
      return;
    }
    if (file_exists(path) && MappedFile(path).text() == text) return;
    list_rdrr_files(parse_json_fields(text, url));
    fs::remove_all(folder_);
    replace_file(path, text);
  }

  // These have no hash, so they are saved only whole.
  void fetch_json(const std::string& name, bool required) {
    if (file_exists(folder_ / name) || (!required && (settings_.offline || !reachable_))) return;
    const std::string url = url_of(name);
    if (settings_.offline) fail_offline(url);
    std::string text;
    const HttpResult result = download_text(http_, url, kMaxJsonBytes, text);
    if (!required && result.status == 404) return;
    if (!result.succeeded()) explain(result, url);
    parse_json_fields(text, url);
    replace_file(folder_ / name, text);
  }

  void fetch_shard(const RdrrFiles::Shard& shard, HashAlgorithm algorithm, const HubOptions& options) {
    const Download download{.url = url_of(shard.name),
                            .name = shard.name,
                            .subject = url_of(shard.name),
                            .size = shard.size,
                            .algorithm = algorithm,
                            .hash = shard.hash,
                            .target = folder_ / shard.name,
                            .origin = "the server",
                            .cache_variable = kCacheVariable};
    if (has_size(download.target, shard.size)) return;
    if (settings_.offline) fail_offline(download.url);
    fs::create_directories(download.target.parent_path());
    if (const auto failure = download_checked(http_, download, options)) explain(*failure, download.url);
  }

  [[noreturn]] static void fail_offline(std::string_view url) {
    fail("{}: not in the cache, and HF_HUB_OFFLINE is set; unset it to download", url);
  }

  std::string base_;  // without a slash at the end
  fs::path folder_;
  HubSettings settings_;
  HttpClient http_;
  bool reachable_ = true;
};

}  // namespace

bool is_url(std::string_view name) { return name.starts_with("http://") || name.starts_with("https://"); }

std::string fetch_rdrr(std::string_view url, const HubOptions& options) {
  const std::string base = base_of(url);
  const fs::path folder = own_cache_folder() / "rdrr" / folder_for_url(base);
  try {
    fs::create_directories(folder.parent_path());
    const FileLock held(folder.string() + ".lock");
    RemoteModel(base, folder).fetch(options);
  } catch (const fs::filesystem_error& error) {
    fail("{}: {}; make room there, or set {} to another folder", error.path1().string(),
         error.code().message(), kCacheVariable);
  }
  return folder;
}

}  // namespace isotone
