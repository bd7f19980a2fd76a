#include "hub/hub.h"

#include "base/fail.h"
#include "hub/cached_repository.h"
#include "hub/remote_repository.h"
#include "system/file_lock.h"

namespace isotone {
namespace {

namespace fs = std::filesystem;

void download_file(RemoteRepository& remote, const CachedRepository& cache, const HubName& name,
                   const std::string& commit, const HubFile& file, const HubOptions& options) {
  // The checksum becomes a path. The hub masks it for those who may not read the file.
  if (!is_hex(file.checksum(), file.sha256.empty() ? 40 : 64)) {
    fail("{}/{}: the hub gives no checksum; if the model is gated, accept its terms and set HF_TOKEN",
         name.repository, file.path);
  }
  const FileLock held(cache.lock(file.checksum()));
  if (cache.has(commit, file)) return;
  if (!has_size(cache.blob(file), file.size)) remote.download(commit, file, cache.blob(file), options);
  cache.link(commit, file);
}

fs::path fetch(const HubName& name, const HubSettings& settings, const HubOptions& options) {
  const CachedRepository cache(settings.cache, name);
  if (const auto complete = cache.find_complete(options.weights); complete && !options.latest)
    return *complete;
  if (settings.offline) {
    if (const auto usable = cache.find_usable(options.weights)) return *usable;
    fail("{}{}{}: not in the cache at {}, and HF_HUB_OFFLINE is set; unset it to download", name.repository,
         name.tag.empty() ? "" : ":", name.tag, settings.cache.string());
  }

  RemoteRepository remote(settings, name.repository);
  std::string commit;
  try {
    commit = remote.current_commit();
  } catch (const Error&) {
    if (const auto usable = cache.find_usable(options.weights); usable && !options.latest) return *usable;
    throw;
  }
  const std::vector<HubFile> listing = remote.list(commit);
  const Selection selection = select_files(name, listing, options.weights);
  cache.create_folders();
  // With the listing recorded, a snapshot left half done is never taken for a whole one.
  cache.record(commit, listing);
  std::vector<HubFile> weights;
  for (const HubFile& file : selection.files) {
    if (file.path.ends_with(".safetensors")) {
      weights.push_back(file);
    } else {
      download_file(remote, cache, name, commit, file, options);
    }
  }
  if (!weights.empty() && options.before_weights) options.before_weights(cache.entry(commit, selection));
  for (const HubFile& file : weights) download_file(remote, cache, name, commit, file, options);
  cache.make_current(commit);
  return cache.entry(commit, selection);
}

}  // namespace

bool is_hub_name(std::string_view name) { return HubName::parse(name).has_value(); }

std::string fetch_from_hub(std::string_view name, const HubOptions& options) {
  const HubName parsed = HubName::require(name);
  try {
    return fetch(parsed, HubSettings::from_environment(), options);
  } catch (const fs::filesystem_error& error) {
    const bool full =
        error.code() == std::errc::no_space_on_device || error.code() == std::errc::file_too_large;
    fail("{}: {}; {} or set HF_HUB_CACHE to another folder", error.path1().string(), error.code().message(),
         full ? "make room to resume," : "make it writable");
  }
}

}  // namespace isotone
