// A file of a known size that is filled in any order, and appears at its path whole or not at all.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

namespace isotone {

// Every failure throws, naming the path.
class DraftFile {
 public:
  // Takes the room at once, so that a disk that is too small is noticed before any work.
  DraftFile(std::string path, int64_t bytes);
  // Removes the draft, unless it was published.
  ~DraftFile();
  DraftFile(const DraftFile&) = delete;
  DraftFile& operator=(const DraftFile&) = delete;

  // Where it can be read meanwhile.
  const std::string& draft_path() const { return draft_path_; }
  // Safe from many threads.
  void write(int64_t offset, std::span<const std::byte> bytes) const;
  void publish();

 private:
  [[noreturn]] void fail_with(int error) const;

  std::string path_;
  std::string draft_path_;
  int descriptor_ = -1;
};

}  // namespace isotone
