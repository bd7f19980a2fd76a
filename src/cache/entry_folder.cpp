#include "cache/entry_folder.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <random>
#include <utility>
#include <vector>

#include "base/arithmetic.h"
#include "cache/checksum.h"
#include "system/private_files.h"

namespace isotone {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kEntrySuffix = ".prefix";
constexpr std::string_view kDraftSuffix = ".draft";
constexpr size_t kWriterDigits = 8;
constexpr int64_t kDiskBlock = 4096;
// A draft this old was left by a process that was killed.
constexpr int64_t kDraftNanoseconds = 600'000'000'000;

struct Header {
  std::array<char, 12> magic{"isotone-kv\n"};
  uint32_t version = 1;
  uint64_t bytes = 0;
  Checksum checksum{};

  bool operator==(const Header&) const = default;
};
static_assert(sizeof(Header) == 40);

Header header_of(const std::string& key, std::span<const std::byte> bytes) {
  return {.bytes = bytes.size(), .checksum = checksum_of(bytes, key)};
}

bool is_named(std::string_view name, size_t digits, std::string_view suffix) {
  return name.find_first_not_of("0123456789abcdef") == digits && name.substr(digits) == suffix;
}

bool remove_file(const std::string& path) {
  std::error_code error;
  fs::remove(path, error);
  return !error;
}

}  // namespace

EntryFolder::EntryFolder(std::string path, int64_t max_bytes)
    : path_(std::move(path)),
      max_bytes_(max_bytes),
      draft_suffix_(fmt::format("{:0{}x}{}", std::random_device()(), kWriterDigits, kDraftSuffix)),
      written_(max_bytes) {}

int64_t EntryFolder::cost(int64_t bytes) { return round_up(bytes + int64_t{sizeof(Header)}, kDiskBlock); }

bool EntryFolder::has(const std::string& key, int64_t bytes) const {
  const std::optional<FileStatus> status = private_file_status(path_of(key));
  return status && status->bytes == bytes + int64_t{sizeof(Header)};
}

bool EntryFolder::read(const std::string& key, std::span<std::byte> bytes) const {
  const std::string path = path_of(key);
  Header header;
  const bool whole = read_private_file(path, std::as_writable_bytes(std::span(&header, 1)), bytes);
  if (whole && header == header_of(key, bytes)) return true;
  if (private_file_status(path)) remove_file(path);
  return false;
}

void EntryFolder::set_time(const std::string& key, int64_t time) const { set_modified(path_of(key), time); }

void EntryFolder::write(const std::string& key, std::span<const std::byte> bytes, int64_t time) {
  const int64_t size = cost(std::ssize(bytes));
  if (size > max_bytes_) return;
  // Counting now and then finds what other processes have added.
  if (bytes_ + size > max_bytes_ || written_ > max_bytes_ / 16) trim(size);
  make_private_folder(path_);
  const Header header = header_of(key, bytes);
  write_private_file(path_of(key), path_ + "/" + key + draft_suffix_, std::as_bytes(std::span(&header, 1)),
                     bytes);
  set_time(key, time);
  bytes_ += size;
  written_ += size;
}

void EntryFolder::trim(int64_t wanted) {
  struct File {
    int64_t time;
    int64_t bytes;
    std::string name;
  };
  std::vector<File> files;
  int64_t total = 0;
  std::error_code error;
  for (fs::directory_iterator entry(path_, error); entry != fs::directory_iterator();
       entry.increment(error)) {
    std::string name = entry->path().filename();
    const bool draft = is_named(name, kKeyDigits + kWriterDigits, kDraftSuffix);
    if (!draft && !is_named(name, kKeyDigits, kEntrySuffix)) continue;
    const std::optional<FileStatus> status = private_file_status(entry->path());
    if (!status) continue;
    if (draft && file_time_now() - status->modified > kDraftNanoseconds && remove_file(entry->path()))
      continue;
    const int64_t bytes = round_up(status->bytes, kDiskBlock);
    total += bytes;
    if (!draft) files.push_back({status->modified, bytes, std::move(name)});
  }
  if (total + wanted > max_bytes_) {
    std::sort(files.begin(), files.end(),
              [](const File& one, const File& other) { return one.time < other.time; });
    for (auto file = files.begin(); file != files.end() && total + wanted > sure_bytes(); ++file) {
      if (remove_file(path_ + "/" + file->name)) total -= file->bytes;
    }
  }
  bytes_ = total;
  written_ = 0;
}

std::string EntryFolder::path_of(const std::string& key) const {
  return fmt::format("{}/{}{}", path_, key, kEntrySuffix);
}

}  // namespace isotone
