#include "system/appended_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <utility>

namespace isotone {

AppendedFile::AppendedFile(std::string path)
    : path_(std::move(path)),
      descriptor_(open(path_.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666)) {
  if (descriptor_ < 0) throw_errno();
}

AppendedFile::~AppendedFile() { close(descriptor_); }

void AppendedFile::append(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) throw_errno();
    if (written > 0) bytes.remove_prefix(written);
  }
}

void AppendedFile::clear() {
  if (ftruncate(descriptor_, 0) != 0) throw_errno();
}

void AppendedFile::publish_as(const std::string& path) {
  if (fdatasync(descriptor_) != 0) throw_errno();
  std::filesystem::rename(path_, path);
}

void AppendedFile::throw_errno() const {
  const std::error_code cause(errno, std::generic_category());
  throw std::filesystem::filesystem_error("cannot write", path_, cause);
}

}  // namespace isotone
