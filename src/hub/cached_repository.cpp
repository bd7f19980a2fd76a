#include "hub/cached_repository.h"

#include <algorithm>
#include <set>

#include "isotone/error.h"
#include "system/appended_file.h"
#include "system/file_lock.h"
#include "system/mapped_file.h"

namespace isotone {
namespace {

namespace fs = std::filesystem;

constexpr size_t kCommitDigits = 40;

constexpr std::string_view kFolderPrefix = "models--";

std::string folder_name(std::string repository) {
  return std::string(kFolderPrefix) + repository.replace(repository.find('/'), 1, "--");
}

bool is_file(const fs::path& path) {
  std::error_code absent;
  return fs::is_regular_file(path, absent);
}

std::string read_if_present(const fs::path& path) {
  return is_file(path) ? std::string(MappedFile(path).text()) : "";
}

}  // namespace

void replace_file(const fs::path& path, std::string_view text) {
  fs::create_directories(path.parent_path());
  AppendedFile file(path.string() + ".incomplete");
  file.clear();
  file.append(text);
  file.publish_as(path);
}

bool has_size(const fs::path& path, int64_t size) {
  std::error_code absent;
  return static_cast<int64_t>(fs::file_size(path, absent)) == size && !absent;
}

std::vector<std::string> cached_repositories(const fs::path& cache) {
  std::vector<std::string> names;
  std::error_code absent;
  for (const fs::directory_entry& found : fs::directory_iterator(cache, absent)) {
    std::string name = found.path().filename();
    const size_t joint = name.find("--", kFolderPrefix.size());
    if (!name.starts_with(kFolderPrefix) || joint == std::string::npos) continue;
    name.replace(joint, 2, "/").erase(0, kFolderPrefix.size());
    if (HubName::parse(name)) names.push_back(name);
  }
  return names;
}

CachedRepository::CachedRepository(const fs::path& cache, HubName name)
    : name_(std::move(name)),
      folder_(cache / folder_name(name_.repository)),
      locks_(cache / ".locks" / folder_.filename()) {}

std::optional<fs::path> CachedRepository::find_complete(bool weights) const {
  const std::string commit = current_commit();
  if (commit.empty()) return std::nullopt;
  const std::vector<HubFile> listed = listing(commit);
  const auto selection = select_present(commit, listed.empty() ? files_present(commit) : listed, weights);
  if (!selection) return std::nullopt;
  // Python records a listing only when it downloads a whole snapshot.
  if (listed.empty() && name_.tag.empty() && !has_optional_files(commit, weights)) return std::nullopt;
  return entry(commit, *selection);
}

std::optional<fs::path> CachedRepository::find_usable(bool weights) const {
  for (const std::string& commit : commits()) {
    const std::vector<HubFile> listed = listing(commit);
    // With a listing the choice is the hub's; a GGUF that is here will still do where none was named.
    auto selection = listed.empty() ? std::nullopt : select_present(commit, listed, weights);
    if (!selection) {
      selection = select_present(commit, files_present(commit), weights);
      if (selection && selection->entry.empty() && !listed.empty()) continue;
    }
    if (selection) return entry(commit, *selection);
  }
  return std::nullopt;
}

std::vector<HubFile> CachedRepository::all_files() const {
  std::vector<HubFile> files;
  std::set<std::string> seen;
  for (const std::string& commit : commits()) {
    for (HubFile& file : files_present(commit)) {
      if (seen.insert(file.path).second) files.push_back(std::move(file));
    }
  }
  return files;
}

void CachedRepository::remove(const std::vector<HubFile>& files) const {
  const auto blob_of = [](const fs::path& path) {
    return fs::is_symlink(path) ? fs::read_symlink(path).filename() : fs::path();
  };
  std::set<fs::path> unused;
  const std::vector<std::string> all = commits();
  for (const std::string& commit : all) {
    for (const HubFile& file : files) {
      unused.insert(blob_of(snapshot(commit) / file.path));
      fs::remove(snapshot(commit) / file.path);
    }
  }
  unused.erase(fs::path());
  for (const std::string& commit : all) {
    for (const HubFile& file : files_present(commit)) unused.erase(blob_of(snapshot(commit) / file.path));
  }
  for (const fs::path& name : unused) fs::remove(folder_ / "blobs" / name);
}

void CachedRepository::remove_all() const {
  fs::remove_all(folder_);
  fs::remove_all(locks_);
}

void CachedRepository::create_folders() const {
  fs::create_directories(folder_ / "blobs");
  fs::create_directories(locks_);
}

fs::path CachedRepository::entry(const std::string& commit, const Selection& selection) const {
  return selection.entry.empty() ? snapshot(commit) : snapshot(commit) / selection.entry;
}

bool CachedRepository::has(const std::string& commit, const HubFile& file) const {
  return has_size(snapshot(commit) / file.path, file.size);
}

void CachedRepository::link(const std::string& commit, const HubFile& file) const {
  const fs::path path = snapshot(commit) / file.path;
  fs::create_directories(path.parent_path());
  fs::remove(path);
  std::error_code refused;
  fs::create_symlink(blob(file).lexically_relative(path.parent_path()), path, refused);
  // Where the file system has no links, the Python tools also move the file into the snapshot.
  if (refused) fs::rename(blob(file), path);
}

void CachedRepository::record(const std::string& commit, const std::vector<HubFile>& listing) const {
  // A listing with masked checksums would mislead the Python tools once access is granted.
  const auto is_masked = [](const HubFile& file) { return file.checksum().starts_with('*'); };
  if (std::any_of(listing.begin(), listing.end(), is_masked)) return;
  const FileLock held(lock("trees"));
  replace_file(folder_ / "trees" / (commit + ".json"), format_cached_tree(listing));
}

void CachedRepository::make_current(const std::string& commit) const {
  const FileLock held(lock("refs"));
  if (current_commit() != commit) replace_file(folder_ / "refs" / "main", commit);
}

std::string CachedRepository::current_commit() const {
  const std::string commit = read_if_present(folder_ / "refs" / "main").substr(0, kCommitDigits);
  return is_hex(commit, kCommitDigits) ? commit : "";
}

// The current one, and then the newest first.
std::vector<std::string> CachedRepository::commits() const {
  std::vector<std::pair<fs::file_time_type, std::string>> dated;
  const std::string current = current_commit();
  std::error_code absent;
  for (const fs::directory_entry& found : fs::directory_iterator(folder_ / "snapshots", absent)) {
    const std::string commit = found.path().filename();
    dated.emplace_back(commit == current ? fs::file_time_type::max() : found.last_write_time(absent), commit);
  }
  std::sort(dated.rbegin(), dated.rend());
  std::vector<std::string> names;
  names.reserve(dated.size());
  for (auto& [time, commit] : dated) names.push_back(std::move(commit));
  return names;
}

std::vector<HubFile> CachedRepository::listing(const std::string& commit) const {
  const std::string text = read_if_present(folder_ / "trees" / (commit + ".json"));
  return text.empty() ? std::vector<HubFile>() : parse_cached_tree(text);
}

std::vector<HubFile> CachedRepository::files_present(const std::string& commit) const {
  std::vector<HubFile> files;
  std::error_code absent;
  for (const fs::directory_entry& found : fs::recursive_directory_iterator(snapshot(commit), absent)) {
    if (!is_file(found.path())) continue;
    files.push_back({.path = found.path().lexically_relative(snapshot(commit)),
                     .size = static_cast<int64_t>(found.file_size())});
  }
  return files;
}

std::optional<Selection> CachedRepository::select_present(const std::string& commit,
                                                          const std::vector<HubFile>& files,
                                                          bool weights) const {
  try {
    Selection selection = select_files(name_, files, weights);
    const auto is_present = [&](const HubFile& file) { return has(commit, file); };
    if (std::all_of(selection.files.begin(), selection.files.end(), is_present)) return selection;
    return std::nullopt;
  } catch (const Error&) {
    return std::nullopt;  // the hub may have what these files lack
  }
}

// Python leaves an empty file under .no_exist for each that it asked for in vain.
bool CachedRepository::has_optional_files(const std::string& commit, bool weights) const {
  const auto is_settled = [&](std::string_view path) {
    return is_file(snapshot(commit) / path) || is_file(folder_ / ".no_exist" / commit / path);
  };
  return is_settled("tokenizer.json") && is_settled("tokenizer_config.json") &&
         is_settled("chat_template.jinja") && (!weights || is_settled("generation_config.json"));
}

}  // namespace isotone
