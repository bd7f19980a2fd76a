#include "text/tokenizer/byte_alphabet.h"

#include <fmt/core.h>

#include <array>
#include <charconv>
#include <cstdint>

#include "base/saved_text.h"

namespace isotone {
namespace {

// Printable Latin-1 stands for itself. The other 68 bytes take the characters from U+0100 on.
struct Alphabet {
  std::array<char16_t, 256> character_of{};
  std::array<int16_t, 256 + 68> byte_of{};  // -1 outside the alphabet
};

constexpr Alphabet kAlphabet = [] {
  Alphabet alphabet;
  alphabet.byte_of.fill(-1);
  char16_t spare = 256;
  for (int16_t byte = 0; byte < 256; ++byte) {
    const bool printable = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    alphabet.character_of[byte] = printable ? static_cast<char16_t>(byte) : spare++;
    alphabet.byte_of[alphabet.character_of[byte]] = byte;
  }
  return alphabet;
}();

}  // namespace

std::string to_byte_alphabet(std::string_view bytes) {
  std::string spelling;
  for (const char byte : bytes)
    append_utf8(spelling, kAlphabet.character_of[static_cast<unsigned char>(byte)]);
  return spelling;
}

void append_from_byte_alphabet(std::string& bytes, std::string_view token) {
  const size_t start = bytes.size();
  for (size_t at = 0; at < token.size(); ++at) {
    size_t character = static_cast<unsigned char>(token[at]);
    if (character >= 0x80) {
      const bool two_bytes = (character & 0xE0) == 0xC0 && at + 1 < token.size();
      character = two_bytes ? (character & 0x1F) << 6 | (token[++at] & 0x3F) : kAlphabet.byte_of.size();
    }
    if (character >= kAlphabet.byte_of.size() || kAlphabet.byte_of[character] < 0) {
      bytes.resize(start);
      bytes += token;
      return;
    }
    bytes += static_cast<char>(kAlphabet.byte_of[character]);
  }
}

std::string byte_token(unsigned char byte) { return fmt::format("<0x{:02X}>", byte); }

std::optional<char> parse_byte_token(std::string_view token) {
  if (token.size() != 6 || !token.starts_with("<0x") || token[5] != '>') return std::nullopt;
  unsigned char byte = 0;
  if (std::from_chars(&token[3], &token[5], byte, 16).ptr != &token[5]) return std::nullopt;
  return static_cast<char>(byte);
}

}  // namespace isotone
