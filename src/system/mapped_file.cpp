#include "system/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

#include "base/arithmetic.h"
#include "base/fail.h"

namespace isotone {

MappedFile::MappedFile(std::string path) : path_(std::move(path)) {
  const int descriptor = open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) fail("{}: cannot open: {}", path_, std::generic_category().message(errno));
  struct stat status {};
  const bool regular = fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
  size_ = regular ? status.st_size : 0;
  void* address = size_ > 0 ? mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, descriptor, 0) : nullptr;
  const int cause = errno;
  close(descriptor);
  if (!regular) fail("{}: not a regular file", path_);
  if (address == MAP_FAILED) fail("{}: cannot map: {}", path_, std::generic_category().message(cause));
  data_ = static_cast<std::byte*>(address);
}

MappedFile::~MappedFile() {
  if (data_ != nullptr) munmap(data_, size_);
}

void MappedFile::release(std::span<const std::byte> part) const {
  if (part.empty()) return;
  // A fault maps its neighbours too, so the range is widened to the kernel's fault-around window.
  constexpr size_t kWindow = 64 << 10;
  const size_t offset = part.data() - data_;
  const size_t begin = offset / kWindow * kWindow;
  const size_t end = std::min(size_, round_up(offset + part.size(), kWindow));
  madvise(data_ + begin, end - begin, MADV_DONTNEED);
}

}  // namespace isotone
