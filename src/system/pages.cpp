#include "system/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <system_error>
#include <utility>

#include "base/arithmetic.h"
#include "base/fail.h"

namespace isotone {
namespace {
constexpr size_t kHugePage = 2 << 20;
}

Pages::Pages(size_t size, std::string_view purpose) : size_(size) {
  void* address = mmap(nullptr, size + kHugePage, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (address == MAP_FAILED) {
    fail("cannot allocate {} MiB for {}: {}", size >> 20, purpose, std::generic_category().message(errno));
  }
  mapping_ = static_cast<std::byte*>(address);
  data_ = mapping_ + (-reinterpret_cast<uintptr_t>(address) & (kHugePage - 1));
  madvise(data_, size, MADV_HUGEPAGE);
}

Pages::~Pages() {
  if (mapping_ != nullptr) munmap(mapping_, size_ + kHugePage);
}

void Pages::give_back_from(size_t offset) const {
  offset = round_up(offset, static_cast<size_t>(sysconf(_SC_PAGESIZE)));
  if (offset < size_) madvise(data_ + offset, size_ - offset, MADV_DONTNEED);
}

Pages::Pages(Pages&& other) noexcept { *this = std::move(other); }

Pages& Pages::operator=(Pages&& other) noexcept {
  std::swap(mapping_, other.mapping_);
  std::swap(data_, other.data_);
  std::swap(size_, other.size_);
  return *this;
}

}  // namespace isotone
