#include "system/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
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
  device_ = status.st_dev;
  inode_ = status.st_ino;
  std::error_code unknown;
  absolute_path_ = std::filesystem::absolute(path_, unknown);
}

MappedFile::~MappedFile() {
  if (data_ != nullptr) munmap(data_, size_);
  if (plain_ != kClosed) close(plain_);
  if (direct_ != kClosed) close(direct_);
}

void MappedFile::release(std::span<const std::byte> part) const {
  if (part.empty()) return;
  // A fault maps its neighbours too, and the whole of a large folio of the page cache.
  constexpr size_t kNeighbours = 64 << 10;
  constexpr size_t kFolio = 2 << 20;
  const size_t offset = part.data() - data_;
  const size_t begin = (offset - std::min(offset, kNeighbours)) / kFolio * kFolio;
  const size_t end = std::min(size_, round_up(offset + part.size() + kNeighbours, kFolio));
  madvise(data_ + begin, end - begin, MADV_DONTNEED);
}

void MappedFile::copy(std::span<const std::byte> part, std::byte* to) const {
  if (part.empty()) return;
  const int cause = read_at(open_again(plain_, 0), part.data() - data_, part.size(), {to, part.size()});
  if (cause != 0) fail("{}: cannot read: {}", path_, std::generic_category().message(cause));
}

std::span<const std::byte> MappedFile::read_direct(std::span<const std::byte> part, std::byte* buffer) const {
  if (part.empty()) return {};
  const size_t offset = part.data() - data_;
  const size_t lead = offset % kDirectAlignment;
  if (!refuses_direct_) {
    const size_t least = lead + part.size();
    const int descriptor = open_again(direct_, O_DIRECT);
    const int cause = descriptor == kClosed ? EINVAL
                                            : read_at(descriptor, offset - lead, least,
                                                      {buffer, round_up(least, kDirectAlignment)});
    if (cause == 0) return {buffer + lead, part.size()};
    if (cause != EINVAL) fail("{}: cannot read: {}", path_, std::generic_category().message(cause));
  }
  copy(part, buffer);
  refuses_direct_ = true;
  return {buffer, part.size()};
}

// kClosed if the file system refuses the flags.
int MappedFile::open_again(std::atomic<int>& descriptor, int flags) const {
  int known = descriptor;
  if (known != kClosed) return known;
  const int opened = open(absolute_path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | flags);
  if (opened < 0 && errno == EINVAL && flags != 0) return kClosed;
  if (opened < 0) fail("{}: cannot open: {}", path_, std::generic_category().message(errno));
  struct stat status {};
  if (fstat(opened, &status) != 0 || status.st_dev != device_ || status.st_ino != inode_) {
    close(opened);
    fail("{}: the file was replaced while the model was loaded; load it again", path_);
  }
  if (descriptor.compare_exchange_strong(known, opened)) return opened;
  close(opened);
  return known;
}

// Fills at least `least` bytes of `to`. Gives 0, or the errno of a failure.
int MappedFile::read_at(int descriptor, size_t offset, size_t least, std::span<std::byte> to) const {
  for (size_t done = 0; done < least;) {
    const ssize_t count =
        pread(descriptor, to.data() + done, to.size() - done, static_cast<off_t>(offset + done));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return errno;
    if (count == 0) {
      fail("{}: the file ends before byte {}, but had {} bytes when it was loaded; restore it", path_,
           offset + least, size_);
    }
    done += count;
  }
  return 0;
}

}  // namespace isotone
