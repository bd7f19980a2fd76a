// The spellings of bytes in a vocabulary: a printable character each in byte-level BPE, and tokens
// such as <0x0A> in BPE with byte fallback.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace isotone {

std::string to_byte_alphabet(std::string_view bytes);

// Appends the bytes that a token spells. One with any character outside the alphabet spells itself.
void append_from_byte_alphabet(std::string& bytes, std::string_view token);

std::string byte_token(unsigned char byte);
std::optional<char> parse_byte_token(std::string_view token);

}  // namespace isotone
