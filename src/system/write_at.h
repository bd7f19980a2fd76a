// Writing to an open file until every byte is there.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace isotone {

// Gives 0, or the errno of a failure. Safe from many threads.
[[nodiscard]] int write_at(int descriptor, int64_t offset, std::span<const std::byte> bytes);

}  // namespace isotone
