// How far one name is from another, for suggesting the one that was meant.
#pragma once

#include <cstddef>
#include <string_view>

namespace isotone {

// Letters inserted, deleted or replaced, ignoring case. Takes time in the product of the lengths.
size_t edit_distance(std::string_view from, std::string_view to);

}  // namespace isotone
