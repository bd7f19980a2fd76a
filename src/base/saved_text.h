// Text as editors save it, turned into plain UTF-8.
#pragma once

#include <string>
#include <string_view>

namespace isotone {

// Drops a byte-order mark, converts UTF-16 that starts with one, and turns CRLF into LF.
// Errors name `source`.
std::string decode_saved_text(std::string_view bytes, std::string_view source);

// Appends the UTF-8 form of a code point.
void append_utf8(std::string& text, char32_t code_point);

}  // namespace isotone
