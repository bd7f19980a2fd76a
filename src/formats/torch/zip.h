// Reads a zip archive whose entries are not compressed, as torch.save writes them.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace isotone {

class MappedFile;

class ZipArchive {
 public:
  // `file` must outlive the archive.
  explicit ZipArchive(const MappedFile& file);

  // By its name below the archive's top folder. Throws if the entry's checksum is wrong.
  std::optional<std::string_view> read(std::string_view name);

 private:
  struct Entry {
    uint16_t method = 0;
    uint32_t checksum = 0;  // 0 when the writer left it out, or once it has been checked
    uint64_t size = 0;
    uint64_t header_offset = 0;
  };

  const MappedFile& file_;
  std::string what_;
  std::map<std::string_view, Entry> entries_;
};

}  // namespace isotone
