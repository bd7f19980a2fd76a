// Pulling, listing and removing the models of the hub's cache.
#include <algorithm>
#include <filesystem>

#include "base/fail.h"
#include "hub/cached_repository.h"
#include "hub/hub.h"
#include "hub/settings.h"
#include "isotone/hub.h"

namespace isotone {
namespace {

namespace fs = std::filesystem;

int64_t bytes_under(const fs::path& folder) {
  int64_t bytes = 0;
  std::error_code absent;
  for (const fs::directory_entry& found : fs::recursive_directory_iterator(folder, absent)) {
    if (!found.is_symlink(absent) && found.is_regular_file(absent))
      bytes += static_cast<int64_t>(found.file_size());
  }
  return bytes;
}

// A row for each GGUF, and one for the rest unless that is only the cache's own records.
void list_repository(const fs::path& cache, const std::string& name, std::vector<CachedModel>& models) {
  const CachedRepository whole(cache, {name});
  const std::vector<HubFile> files = whole.all_files();
  int64_t rest = bytes_under(whole.folder());
  bool has_gguf = false;
  for (const std::string& tag : gguf_tags(files)) {
    const HubName tagged{name, tag};
    const std::optional<fs::path> path = CachedRepository(cache, tagged).find_usable(/*weights=*/true);
    if (!path) continue;
    CachedModel model{.name = fmt::format("{}:{}", name, tag), .path = *path, .complete = true};
    for (const HubFile& file : select_files(tagged, files, /*weights=*/true).files) model.bytes += file.size;
    rest -= model.bytes;
    has_gguf = true;
    models.push_back(std::move(model));
  }
  const std::optional<fs::path> path = whole.find_usable(/*weights=*/true);
  const bool complete = path && fs::is_directory(*path);
  constexpr int64_t kRecordBytes = 1 << 20;
  if (complete || !has_gguf || rest > kRecordBytes)
    models.push_back(
        {.name = name, .bytes = rest, .path = complete ? *path : whole.folder(), .complete = complete});
}

}  // namespace

std::string pull_model(const std::string& name,
                       const std::function<void(std::string_view, int64_t, int64_t)>& on_download) {
  return fetch_from_hub(name, {.on_progress = on_download, .latest = true});
}

std::vector<CachedModel> list_models() try {
  const fs::path cache = HubSettings::from_environment().cache;
  std::vector<CachedModel> models;
  for (const std::string& name : cached_repositories(cache)) list_repository(cache, name, models);
  std::sort(models.begin(), models.end(), [](const auto& a, const auto& b) { return a.name < b.name; });
  return models;
} catch (const fs::filesystem_error& error) {
  fail("{}: {}", error.path1().string(), error.code().message());
}

int64_t remove_model(const std::string& name) try {
  const HubName parsed = HubName::require(name);
  const fs::path cache = HubSettings::from_environment().cache;
  const CachedRepository repository(cache, parsed);
  if (!fs::exists(repository.folder()))
    fail("{}: not in the cache at {}; `isotone list` shows what is", name, cache.string());
  const int64_t before = bytes_under(repository.folder());
  if (!parsed.tag.empty())
    repository.remove(select_files(parsed, repository.all_files(), /*weights=*/true).files);
  if (parsed.tag.empty() || repository.all_files().empty()) repository.remove_all();
  return before - bytes_under(repository.folder());
} catch (const fs::filesystem_error& error) {
  fail("{}: cannot remove it: {}", error.path1().string(), error.code().message());
}

}  // namespace isotone
