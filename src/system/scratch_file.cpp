#include "system/scratch_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>
#include <utility>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "system/write_at.h"

namespace isotone {

ScratchFile::ScratchFile(int64_t bytes, std::string purpose) : purpose_(std::move(purpose)), bytes_(bytes) {
  // Not /tmp, which is often memory itself.
  const char* chosen = std::getenv("TMPDIR");
  folder_ = chosen != nullptr && *chosen != '\0' ? chosen : "/var/tmp";
  std::string path = folder_ + "/isotone-XXXXXX";
  descriptor_ = mkostemp(path.data(), O_CLOEXEC);
  if (descriptor_ < 0) refuse(errno);
  unlink(path.c_str());
  if (fallocate(descriptor_, 0, 0, bytes) == 0 || errno == EOPNOTSUPP) return;
  const int cause = errno;
  close(descriptor_);
  refuse(cause);
}

ScratchFile::~ScratchFile() { close(descriptor_); }

void ScratchFile::refuse(int cause) const {
  fail("{}: cannot write {} MiB for {}: {}; set TMPDIR to another folder", folder_,
       divide_up(bytes_, int64_t{1} << 20), purpose_, std::generic_category().message(cause));
}

void ScratchFile::write(int64_t offset, std::span<const std::byte> bytes) const {
  if (const int cause = write_at(descriptor_, offset, bytes); cause != 0) refuse(cause);
}

const MappedFile& ScratchFile::finish() {
  return mapped_.emplace(fmt::format("/proc/self/fd/{}", descriptor_));
}

}  // namespace isotone
