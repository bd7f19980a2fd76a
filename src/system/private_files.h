// Files that only their user may read, which appear whole or not at all, in a folder that other
// processes may be changing.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

namespace isotone {

// Times are nanoseconds since 1970.
struct FileStatus {
  int64_t bytes = 0;
  int64_t modified = 0;
  int64_t changed = 0;  // which no user can set
  uint64_t device = 0;
  uint64_t inode = 0;

  bool operator==(const FileStatus&) const = default;
};

int64_t file_time_now();

// Nothing if there is no such file.
std::optional<FileStatus> file_status(const std::string& path);
// Nothing unless it is a regular file of this user's, and not a link to one.
std::optional<FileStatus> private_file_status(const std::string& path);

// Makes the folder, and those above it, where they are missing. Throws.
void make_private_folder(const std::string& path);

// Writes `draft`, which must not exist, and renames it to `path`. Throws, and leaves no draft.
void write_private_file(const std::string& path, const std::string& draft, std::span<const std::byte> head,
                        std::span<const std::byte> body);
// False unless it is a file of this user's that exactly fills `head` and `body`.
bool read_private_file(const std::string& path, std::span<std::byte> head, std::span<std::byte> body);

// Does nothing where that is not allowed.
void set_modified(const std::string& path, int64_t time);

}  // namespace isotone
