// A bounded folder of checksummed files, each named by its key. The folder is its own index, so any
// number of processes may share it, and be killed at any moment. Other files in it are left alone.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

namespace isotone {

// One thread at a time may write or trim; the other methods are safe from any.
class EntryFolder {
 public:
  static constexpr size_t kKeyDigits = 40;  // of lower-case hexadecimal

  EntryFolder(std::string path, int64_t max_bytes);

  // What an entry with so many bytes counts for.
  static int64_t cost(int64_t bytes);
  // What is left when the folder has had to be trimmed.
  int64_t sure_bytes() const { return max_bytes_ / 8 * 7; }
  // As last counted, with what this process has written since.
  int64_t bytes() const { return bytes_; }

  bool has(const std::string& key, int64_t bytes) const;
  // False if the entry is missing, or damaged, in which case it is deleted.
  bool read(const std::string& key, std::span<std::byte> bytes) const;
  // Entries with the earliest `time` go first.
  void set_time(const std::string& key, int64_t time) const;
  // Makes room first. Throws with the system's reason.
  void write(const std::string& key, std::span<const std::byte> bytes, int64_t time);
  // Counts the entries, and deletes enough for `wanted` more bytes to fit.
  void trim(int64_t wanted);

 private:
  std::string path_of(const std::string& key) const;

  std::string path_;
  int64_t max_bytes_;
  std::string draft_suffix_;  // this writer's own
  std::atomic<int64_t> bytes_ = 0;
  int64_t written_;  // since the last count
};

}  // namespace isotone
