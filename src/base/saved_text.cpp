#include "base/saved_text.h"

#include "base/fail.h"

namespace isotone {
namespace {

bool has_utf16_mark(std::string_view bytes) {
  return bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF");
}

bool has_early_zero(std::string_view bytes) {
  constexpr size_t kEarlyBytes = 4096;
  return bytes.substr(0, kEarlyBytes).find('\0') != std::string_view::npos;
}

std::string from_utf16(std::string_view bytes, bool big_endian, std::string_view source) {
  if (bytes.size() % 2 != 0) fail("{}: the UTF-16 text ends inside a character; save it as UTF-8", source);
  const auto unit = [&](size_t at) -> char32_t {
    const auto high = static_cast<unsigned char>(bytes[at + (big_endian ? 0 : 1)]);
    const auto low = static_cast<unsigned char>(bytes[at + (big_endian ? 1 : 0)]);
    return high << 8 | low;
  };
  std::string text;
  for (size_t at = 2; at < bytes.size(); at += 2) {
    char32_t code_point = unit(at);
    if ((code_point & 0xF800) == 0xD800) {
      if (code_point >= 0xDC00 || at + 2 == bytes.size() || (unit(at + 2) & 0xFC00) != 0xDC00) {
        fail("{}: the UTF-16 text has half a character at byte {}; save it as UTF-8", source, at);
      }
      at += 2;
      code_point = 0x10000 + ((code_point & 0x3FF) << 10 | (unit(at) & 0x3FF));
    }
    append_utf8(text, code_point);
  }
  return text;
}

}  // namespace

bool is_eight_bit_text(std::string_view bytes) { return !has_utf16_mark(bytes) && !has_early_zero(bytes); }

std::string decode_saved_text(std::string_view bytes, std::string_view source) {
  std::string text;
  if (has_utf16_mark(bytes)) {
    text = from_utf16(bytes, bytes[0] == '\xFE', source);
  } else {
    text = bytes.substr(bytes.starts_with("\xEF\xBB\xBF") ? 3 : 0);
  }
  if (has_early_zero(text)) {
    fail(
        "{}: has zero bytes, so it is UTF-16 without a byte-order mark, UTF-32 or not text; save it as UTF-8",
        source);
  }
  size_t kept = text.find('\r');
  if (kept == std::string::npos) return text;
  for (size_t at = kept; at < text.size(); ++at) {
    if (text[at] != '\r' || text[at + 1] != '\n') text[kept++] = text[at];
  }
  text.resize(kept);
  return text;
}

void append_utf8(std::string& text, char32_t code_point) {
  if (code_point < 0x80) {
    text += static_cast<char>(code_point);
    return;
  }
  const int trailing = code_point < 0x800 ? 1 : code_point < 0x10000 ? 2 : 3;
  text += static_cast<char>(0xFF80 >> trailing | code_point >> (6 * trailing));
  for (int i = trailing - 1; i >= 0; --i) text += static_cast<char>(0x80 | (code_point >> (6 * i) & 0x3F));
}

}  // namespace isotone
