#include "cache/checksum.h"

#include <xxhash.h>

#include <algorithm>
#include <bit>
#include <vector>

#include "system/mapped_file.h"

namespace isotone {

Checksum checksum_of(std::span<const std::byte> bytes, std::string_view name) {
  XXH128_canonical_t canonical;
  XXH128_canonicalFromHash(
      &canonical, XXH3_128bits_withSeed(bytes.data(), bytes.size(), XXH3_64bits(name.data(), name.size())));
  return std::bit_cast<Checksum>(canonical);
}

Checksum checksum_of_file(const std::string& path) {
  constexpr size_t kSlice = 16 << 20;
  const MappedFile file(path);
  std::vector<Checksum> slices;
  for (std::span<const std::byte> left = file.bytes(); !left.empty();) {
    const std::span<const std::byte> slice = left.first(std::min(kSlice, left.size()));
    slices.push_back(checksum_of(slice, "slice"));
    file.release(slice);
    left = left.subspan(slice.size());
  }
  return checksum_of(std::as_bytes(std::span(slices)), "file");
}

}  // namespace isotone
