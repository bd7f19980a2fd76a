// Text as a JSON string. Bytes beyond ASCII pass as they are, even if they end inside a character.
#pragma once

#include <string>
#include <string_view>

namespace isotone {

// Appends `text` as it is written inside a JSON string.
void append_escaped(std::string& json, std::string_view text);
std::string json_string(std::string_view text);

}  // namespace isotone
