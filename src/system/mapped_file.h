// A whole file, mapped read-only.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace isotone {

class MappedFile {
 public:
  // Throws, naming the path, unless it is a readable regular file.
  explicit MappedFile(std::string path);
  ~MappedFile();
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  const std::string& path() const { return path_; }
  std::span<const std::byte> bytes() const { return {data_, size_}; }
  std::string_view text() const { return {reinterpret_cast<const char*>(data_), size_}; }

  // Takes a part of bytes() out of the process's resident memory. It can still be read.
  void release(std::span<const std::byte> part) const;

  // These two read a part of bytes() by system calls, and so throw where the map would raise SIGBUS.
  void copy(std::span<const std::byte> part, std::byte* to) const;
  // Passes the page cache by, where the file system allows. `buffer` is aligned to kDirectAlignment, and
  // has room for two of those beyond the part's size. Gives the part's place in it.
  std::span<const std::byte> read_direct(std::span<const std::byte> part, std::byte* buffer) const;
  static constexpr size_t kDirectAlignment = 4096;

 private:
  static constexpr int kClosed = -1;

  // Files are opened again only once they are read this way, since a model may have thousands of shards.
  int open_again(std::atomic<int>& descriptor, int flags) const;
  int read_at(int descriptor, size_t offset, size_t least, std::span<std::byte> to) const;

  std::string path_;
  std::string absolute_path_;
  uint64_t device_ = 0;
  uint64_t inode_ = 0;
  mutable std::atomic<int> plain_ = kClosed;
  mutable std::atomic<int> direct_ = kClosed;
  mutable std::atomic<bool> refuses_direct_ = false;
  std::byte* data_ = nullptr;
  size_t size_ = 0;
};

}  // namespace isotone
