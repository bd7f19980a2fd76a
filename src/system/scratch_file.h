// A file with no name, in $TMPDIR or else /var/tmp, which the kernel removes however the process ends.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "system/mapped_file.h"

namespace isotone {

class ScratchFile {
 public:
  // Throws, naming `purpose` and the folder, unless that has room for `bytes`.
  ScratchFile(int64_t bytes, std::string purpose);
  ~ScratchFile();
  ScratchFile(const ScratchFile&) = delete;
  ScratchFile& operator=(const ScratchFile&) = delete;

  // Safe from many threads.
  void write(int64_t offset, std::span<const std::byte> bytes) const;
  // Ends the writing. The result lasts as long as this does.
  const MappedFile& finish();

 private:
  [[noreturn]] void refuse(int cause) const;

  std::string folder_;
  std::string purpose_;
  int64_t bytes_;
  int descriptor_ = -1;
  std::optional<MappedFile> mapped_;
};

}  // namespace isotone
