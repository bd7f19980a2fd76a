// XXH3's 128 bits, which tell damaged or changed bytes as fast as memory can be read.
#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <string>
#include <string_view>

namespace isotone {

using Checksum = std::array<std::byte, 16>;

// Seeded with the 64-bit XXH3 of `name`.
Checksum checksum_of(std::span<const std::byte> bytes, std::string_view name);

// Leaves little of the file in resident memory. Throws if it cannot be read.
Checksum checksum_of_file(const std::string& path);

}  // namespace isotone
