#include "fuzz/targets/zip_writer.h"

#include <cstdint>

namespace isotone::fuzz {

std::string zip_bytes(const Files& entries) {
  const auto zeros = [](size_t count) { return std::string(count, '\0'); };
  std::string bytes;
  std::string directory;
  for (const auto& [leaf, content] : entries) {
    const std::string name = "a/" + leaf;
    const std::string sizes = bytes_of<uint32_t>(content.size()) + bytes_of<uint32_t>(content.size()) +
                              bytes_of<uint16_t>(name.size());
    const std::string extension =
        bytes_of<uint16_t>(1) + bytes_of<uint16_t>(8) + bytes_of<uint64_t>(bytes.size());
    directory += "PK\x01\x02" + zeros(16) + sizes + bytes_of<uint16_t>(extension.size()) + zeros(10) +
                 bytes_of(UINT32_MAX) + name + extension;
    bytes += "PK\x03\x04" + zeros(14) + sizes + zeros(2) + name + content;
  }
  const std::string end = "PK\x06\x06" + zeros(28) + bytes_of<uint64_t>(entries.size()) + zeros(8) +
                          bytes_of<uint64_t>(bytes.size());
  bytes += directory;
  return bytes + end + "PK\x06\x07" + zeros(4) + bytes_of<uint64_t>(bytes.size()) + zeros(4) + "PK\x05\x06" +
         zeros(18);
}

}  // namespace isotone::fuzz
