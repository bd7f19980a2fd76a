// AddressSanitizer does not watch mapped files, so a read just past the end of one would go unseen. The
// linker sends Isotone's mappings through these, which forbid the rest of a file's last page.
#include <sanitizer/asan_interface.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/arithmetic.h"

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

void* __real_mmap(void* address, size_t size, int protection, int flags, int file, off_t offset);
int __real_munmap(void* address, size_t size);

void* __wrap_mmap(void* address, size_t size, int protection, int flags, int file, off_t offset) {
  void* mapped = __real_mmap(address, size, protection, flags, file, offset);
  if (mapped != MAP_FAILED && file >= 0)
    ASAN_POISON_MEMORY_REGION(static_cast<char*>(mapped) + size,
                              isotone::round_up<size_t>(size, getpagesize()) - size);
  return mapped;
}

int __wrap_munmap(void* address, size_t size) {
  ASAN_UNPOISON_MEMORY_REGION(static_cast<char*>(address) + size,
                              isotone::round_up<size_t>(size, getpagesize()) - size);
  return __real_munmap(address, size);
}
}
// NOLINTEND(readability-identifier-naming)
