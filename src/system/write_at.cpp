#include "system/write_at.h"

#include <unistd.h>

#include <cerrno>

namespace isotone {

int write_at(int descriptor, int64_t offset, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = pwrite(descriptor, bytes.data(), bytes.size(), offset);
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) return errno;
    offset += written;
    bytes = bytes.subspan(written);
  }
  return 0;
}

}  // namespace isotone
