// One repository's folder in the standard cache: blobs/CHECKSUM holds content, snapshots/COMMIT/PATH
// links to it, trees/COMMIT.json lists a commit's files, and refs/main names the current commit.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "hub/selection.h"

namespace isotone {

// Writing throws std::filesystem::filesystem_error.
class CachedRepository {
 public:
  CachedRepository(const std::filesystem::path& cache, HubName name);

  // The model in the current commit, if the cache shows that nothing is missing from it.
  std::optional<std::filesystem::path> find_complete(bool weights) const;
  // The model in any commit, the current one first, if it has enough files to run.
  std::optional<std::filesystem::path> find_usable(bool weights) const;

  // Of every commit, each path once.
  std::vector<HubFile> all_files() const;
  const std::filesystem::path& folder() const { return folder_; }
  // Takes these paths out of every snapshot, and deletes the blobs to which no other path links.
  void remove(const std::vector<HubFile>& files) const;
  void remove_all() const;

  void create_folders() const;
  std::filesystem::path blob(const HubFile& file) const { return folder_ / "blobs" / file.checksum(); }
  std::filesystem::path lock(const std::string& name) const { return locks_ / (name + ".lock"); }
  std::filesystem::path entry(const std::string& commit, const Selection& selection) const;

  bool has(const std::string& commit, const HubFile& file) const;
  // Puts a file whose blob is complete into a snapshot.
  void link(const std::string& commit, const HubFile& file) const;
  void record(const std::string& commit, const std::vector<HubFile>& listing) const;
  void make_current(const std::string& commit) const;

 private:
  std::filesystem::path snapshot(const std::string& commit) const { return folder_ / "snapshots" / commit; }
  std::string current_commit() const;
  std::vector<std::string> commits() const;
  std::vector<HubFile> listing(const std::string& commit) const;
  std::vector<HubFile> files_present(const std::string& commit) const;
  std::optional<Selection> select_present(const std::string& commit, const std::vector<HubFile>& files,
                                          bool weights) const;
  bool has_optional_files(const std::string& commit, bool weights) const;

  HubName name_;
  std::filesystem::path folder_;
  std::filesystem::path locks_;
};

// owner/name for each model's folder in the cache.
std::vector<std::string> cached_repositories(const std::filesystem::path& cache);

bool has_size(const std::filesystem::path& path, int64_t size);
// Whole or not at all, in a folder that is made if need be. The caller holds a lock.
void replace_file(const std::filesystem::path& path, std::string_view text);

}  // namespace isotone
