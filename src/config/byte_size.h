// Sizes as people write them: 4G, 1.5GiB, 512 MB or a number of bytes. Every unit is a power of 1,024.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace isotone {

// Nothing for any other text, or for a size above an exbibyte.
std::optional<int64_t> parse_byte_size(std::string_view text);

}  // namespace isotone
