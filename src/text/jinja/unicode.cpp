#include "text/jinja/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>

#include "base/saved_text.h"
#include "text/jinja/budget.h"

namespace isotone::jinja {
namespace {

constexpr char32_t kReplacement = 0xFFFD;
constexpr char32_t kDottedCapitalI = 0x130;

bool in_categories(char32_t code, utf8proc_category_t first, utf8proc_category_t last) {
  const utf8proc_category_t category = utf8proc_category(static_cast<int32_t>(code));
  return category >= first && category <= last;
}

char32_t in_simple_case(int32_t code, Case wanted) {
  if (wanted == Case::lower) return utf8proc_tolower(code);
  return wanted == Case::upper ? utf8proc_toupper(code) : utf8proc_totitle(code);
}

}  // namespace

Character character_at(std::string_view bytes, size_t at) {
  Budget::scan(2);
  if ((bytes[at] & 0x80) == 0) return {static_cast<char32_t>(bytes[at]), 1};
  int32_t code = 0;
  const auto size = utf8proc_iterate(reinterpret_cast<const uint8_t*>(bytes.data() + at),
                                     static_cast<utf8proc_ssize_t>(bytes.size() - at), &code);
  if (size < 0) return {kReplacement, 1};
  return {static_cast<char32_t>(code), static_cast<size_t>(size)};
}

Character character_before(std::string_view bytes, size_t end) {
  size_t size = 1;
  while (size < std::min<size_t>(end, 4) && (bytes[end - size] & 0xC0) == 0x80) ++size;
  const Character found = character_at(bytes.substr(0, end), end - size);
  return found.size == size ? found : Character{kReplacement, 1};
}

bool is_space(char32_t code) {
  if (code < 0x80) return (code >= '\t' && code <= '\r') || (code >= 0x1C && code <= ' ');
  return code == 0x85 || in_categories(code, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

bool is_line_break(char32_t code) {
  return (code >= '\n' && code <= '\r') || (code >= 0x1C && code <= 0x1E) || code == 0x85 || code == 0x2028 ||
         code == 0x2029;
}

bool is_letter(char32_t code) { return in_categories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LO); }
bool is_digit(char32_t code) { return in_categories(code, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_ND); }
bool is_numeric(char32_t code) { return in_categories(code, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO); }
bool is_upper(char32_t code) { return in_categories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LU); }
bool is_lower(char32_t code) { return in_categories(code, UTF8PROC_CATEGORY_LL, UTF8PROC_CATEGORY_LL); }
bool is_cased(char32_t code) { return in_categories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LT); }

bool is_printable(char32_t code) {
  return code == ' ' || in_categories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_SO);
}

std::string in_case(char32_t code, Case wanted) {
  if (wanted == Case::lower && code == kDottedCapitalI) return "i\u0307";
  // A small letter that folds to several has as many capitals.
  std::array<int32_t, 4> letters{static_cast<int32_t>(code)};
  utf8proc_ssize_t count = 1;
  if (wanted != Case::lower && code >= 0x80 && is_lower(code)) {
    count = utf8proc_decompose_char(letters[0], letters.data(), letters.size(), UTF8PROC_CASEFOLD, nullptr);
    if (count == 1) letters[0] = static_cast<int32_t>(code);
  }
  std::string result;
  for (utf8proc_ssize_t i = 0; i < count; ++i) {
    append_utf8(result, in_simple_case(letters[i], wanted == Case::title && i > 0 ? Case::lower : wanted));
  }
  return result;
}

}  // namespace isotone::jinja
