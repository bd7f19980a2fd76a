#include "system/durable_files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <system_error>

#include "base/fail.h"
#include "system/write_at.h"

namespace isotone {
namespace {

[[noreturn]] void fail_to(std::string_view verb, const std::string& path) {
  fail("{}: cannot {}: {}", path, verb, std::generic_category().message(errno));
}

class OpenFile {
 public:
  OpenFile(const std::string& path, int flags)
      : path_(path), descriptor_(open(path.c_str(), flags | O_CLOEXEC | O_NONBLOCK, 0666)) {
    if (descriptor_ < 0) fail_to("open", path_);
  }
  ~OpenFile() { close(descriptor_); }
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;

  int64_t size() const {
    struct stat status {};
    if (fstat(descriptor_, &status) != 0) fail_to("read", path_);
    return status.st_size;
  }

  void require(int64_t bytes) const {
    if (size() < bytes) fail("{}: has {} bytes, but {} were written to it", path_, size(), bytes);
  }

  std::string read(int64_t offset, int64_t count) const {
    require(offset + count);
    std::string bytes(count, '\0');
    for (int64_t done = 0; done < count;) {
      const ssize_t moved = pread(descriptor_, bytes.data() + done, count - done, offset + done);
      if (moved == 0) fail("{}: shrank while it was read", path_);
      if (moved < 0 && errno != EINTR) fail_to("read", path_);
      if (moved > 0) done += moved;
    }
    return bytes;
  }

  // A failure gives back the space that was taken.
  void write(int64_t offset, std::string_view bytes) const {
    if (ftruncate(descriptor_, offset) != 0) fail_to("write", path_);
    if (const int cause = write_at(descriptor_, offset, std::as_bytes(std::span(bytes))); cause != 0) {
      if (ftruncate(descriptor_, offset) == 0) errno = cause;
      fail_to("write", path_);
    }
    sync();
  }

  // Some file systems cannot sync a folder.
  void sync() const {
    if (fsync(descriptor_) != 0 && errno != EINVAL) fail_to("write", path_);
  }

 private:
  std::string path_;
  int descriptor_;
};

}  // namespace

void replace_durably(const std::string& path, std::string_view bytes) {
  const std::string draft = path + ".draft";
  extend_durably(draft, 0, bytes);
  rename_durably(draft, path);
}

void extend_durably(const std::string& path, int64_t kept, std::string_view bytes) {
  const OpenFile file(path, O_WRONLY | O_CREAT);
  file.require(kept);
  file.write(kept, bytes);
}

void rename_durably(const std::string& from, const std::string& to) {
  const OpenFile folder(std::filesystem::absolute(to).parent_path(), O_RDONLY | O_DIRECTORY);
  if (std::rename(from.c_str(), to.c_str()) != 0) fail_to("write", to);
  folder.sync();
}

std::string read_file_part(const std::string& path, int64_t offset, int64_t size) {
  return OpenFile(path, O_RDONLY).read(offset, size);
}

std::string read_whole_file(const std::string& path) {
  const OpenFile file(path, O_RDONLY);
  return file.read(0, file.size());
}

}  // namespace isotone
