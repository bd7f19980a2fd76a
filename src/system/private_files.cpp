#include "system/private_files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <ctime>
#include <filesystem>
#include <system_error>
#include <utility>

#include "base/fail.h"

namespace isotone {
namespace {

constexpr int64_t kSecond = 1'000'000'000;

int64_t nanoseconds(const timespec& time) { return time.tv_sec * kSecond + time.tv_nsec; }

FileStatus describe(const struct stat& status) {
  return {.bytes = status.st_size,
          .modified = nanoseconds(status.st_mtim),
          .changed = nanoseconds(status.st_ctim),
          .device = status.st_dev,
          .inode = status.st_ino};
}

bool is_private(const struct stat& status) { return S_ISREG(status.st_mode) && status.st_uid == geteuid(); }

// `move` is read(2) or write(2).
template <class Byte, class Move>
bool move_all(int descriptor, std::span<Byte> bytes, Move move) {
  while (!bytes.empty()) {
    const ssize_t moved = move(descriptor, bytes.data(), bytes.size());
    if (moved == 0 || (moved < 0 && errno != EINTR)) return false;
    if (moved > 0) bytes = bytes.subspan(moved);
  }
  return true;
}

[[noreturn]] void fail_with(int cause) { fail("{}", std::generic_category().message(cause)); }

}  // namespace

int64_t file_time_now() {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  return nanoseconds(now);
}

std::optional<FileStatus> file_status(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  return describe(status);
}

std::optional<FileStatus> private_file_status(const std::string& path) {
  struct stat status {};
  if (lstat(path.c_str(), &status) != 0 || !is_private(status)) return std::nullopt;
  return describe(status);
}

void make_private_folder(const std::string& path) {
  std::filesystem::path folder;
  for (const std::filesystem::path& name : std::filesystem::path(path)) {
    folder /= name;
    if (!file_status(folder) && mkdir(folder.c_str(), 0700) != 0 && errno != EEXIST) fail_with(errno);
  }
}

void write_private_file(const std::string& path, const std::string& draft, std::span<const std::byte> head,
                        std::span<const std::byte> body) {
  const int descriptor = open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  if (descriptor < 0) fail_with(errno);
  errno = EIO;
  int cause = move_all(descriptor, head, write) && move_all(descriptor, body, write) ? 0 : errno;
  if (close(descriptor) != 0 && cause == 0) cause = errno;
  if (cause == 0 && std::rename(draft.c_str(), path.c_str()) != 0) cause = errno;
  if (cause == 0) return;
  unlink(draft.c_str());
  fail_with(cause);
}

bool read_private_file(const std::string& path, std::span<std::byte> head, std::span<std::byte> body) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
  if (descriptor < 0) return false;
  struct stat status {};
  const bool whole = fstat(descriptor, &status) == 0 && is_private(status) &&
                     std::cmp_equal(status.st_size, head.size() + body.size()) &&
                     move_all(descriptor, head, read) && move_all(descriptor, body, read);
  close(descriptor);
  return whole;
}

void set_modified(const std::string& path, int64_t time) {
  const std::array<timespec, 2> times{{{0, UTIME_OMIT}, {time / kSecond, time % kSecond}}};
  utimensat(AT_FDCWD, path.c_str(), times.data(), AT_SYMLINK_NOFOLLOW);
}

}  // namespace isotone
