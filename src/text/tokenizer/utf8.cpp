#include "text/tokenizer/utf8.h"

namespace isotone {

Utf8Character first_character(std::string_view text) {
  using Kind = Utf8Character::Kind;
  constexpr char32_t kReplacement = 0xFFFD;
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return {lead, 1};
  if (lead < 0xC2 || lead > 0xF4) return {kReplacement, 1, Kind::invalid};

  const size_t size = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  // The second byte's range rules out overlong forms, surrogates and values past U+10FFFF.
  unsigned low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  unsigned high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  char32_t code_point = lead & (0x7FU >> size);
  for (size_t i = 1; i < size; ++i) {
    if (i == text.size()) return {kReplacement, i, Kind::unfinished};
    const auto byte = static_cast<unsigned char>(text[i]);
    if (byte < low || byte > high) return {kReplacement, i, Kind::invalid};
    code_point = code_point << 6 | (byte & 0x3FU);
    low = 0x80;
    high = 0xBF;
  }
  return {code_point, size};
}

Utf8Character last_character(std::string_view text) {
  size_t start = text.size() - 1;
  while (start > 0 && (text[start] & 0xC0) == 0x80) --start;
  return first_character(text.substr(start));
}

bool is_valid_utf8(std::string_view text) {
  while (!text.empty()) {
    const Utf8Character character = first_character(text);
    if (character.kind != Utf8Character::Kind::whole) return false;
    text.remove_prefix(character.size);
  }
  return true;
}

std::string_view append_repaired(std::string& text, std::string_view bytes) {
  while (!bytes.empty()) {
    const Utf8Character character = first_character(bytes);
    if (character.kind == Utf8Character::Kind::unfinished) break;
    text += character.kind == Utf8Character::Kind::whole ? bytes.substr(0, character.size)
                                                         : kReplacementCharacter;
    bytes.remove_prefix(character.size);
  }
  return bytes;
}

}  // namespace isotone
