// Text as editors save it, turned into plain UTF-8.
#pragma once

#include <string>
#include <string_view>

namespace isotone {

// Drops a byte-order mark, converts UTF-16 that starts with one, and turns CRLF into LF.
// Refuses a text with a zero byte near its start, which is in some other encoding. Errors name `source`.
std::string decode_saved_text(std::string_view bytes, std::string_view source);

// False for a text that decode_saved_text() would convert or refuse. Its mark and line ends are not looked
// at.
bool is_eight_bit_text(std::string_view bytes);

// Appends the UTF-8 form of a code point.
void append_utf8(std::string& text, char32_t code_point);

}  // namespace isotone
