#include "system/draft_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <random>
#include <utility>

#include "base/fail.h"
#include "system/durable_files.h"
#include "system/write_at.h"

namespace isotone {

DraftFile::DraftFile(std::string path, int64_t bytes)
    : path_(std::move(path)),
      draft_path_(fmt::format("{}.{:08x}.draft", path_, std::random_device()())),
      descriptor_(open(draft_path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666)) {
  if (descriptor_ < 0) fail_with(errno);
  if (fallocate(descriptor_, 0, 0, bytes) == 0 || (errno == EOPNOTSUPP && ftruncate(descriptor_, bytes) == 0))
    return;
  const int error = errno;
  close(descriptor_);
  unlink(draft_path_.c_str());
  fail("{}: cannot take {} bytes: {}", path_, bytes, std::strerror(error));
}

DraftFile::~DraftFile() {
  close(descriptor_);
  unlink(draft_path_.c_str());
}

void DraftFile::write(int64_t offset, std::span<const std::byte> bytes) const {
  if (const int cause = write_at(descriptor_, offset, bytes); cause != 0) fail_with(cause);
}

void DraftFile::publish() {
  if (fsync(descriptor_) != 0) fail_with(errno);
  rename_durably(draft_path_, path_);
}

void DraftFile::fail_with(int error) const { fail("{}: cannot write it: {}", path_, std::strerror(error)); }

}  // namespace isotone
