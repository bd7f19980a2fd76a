#include "text/tokenizer/normalizer.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>

#include "base/overloaded.h"
#include "base/saved_text.h"
#include "text/tokenizer/unicode_versions.h"
#include "text/tokenizer/utf8.h"

namespace isotone {
namespace {

using CodePoints = std::vector<utf8proc_int32_t>;

bool is_space(char32_t c) {
  return (c >= '\t' && c <= '\r') || c == ' ' || c == 0x85 || c == 0xA0 || c == 0x1680 ||
         (c >= 0x2000 && c <= 0x200A) || c == 0x2028 || c == 0x2029 || c == 0x202F || c == 0x205F ||
         c == 0x3000;
}

int combining_class(utf8proc_int32_t code_point) {
  return utf8proc_get_property(code_point)->combining_class;
}

// utf8proc's own ordering takes time quadratic in a run of marks.
void order_marks(CodePoints& text) {
  const auto is_mark = [](utf8proc_int32_t c) { return combining_class(c) != 0; };
  for (auto end = text.begin(); end != text.end();) {
    const auto begin = std::find_if(end, text.end(), is_mark);
    end = std::find_if_not(begin, text.end(), is_mark);
    if (end - begin < 2) continue;
    std::stable_sort(begin, end, [](auto a, auto b) { return combining_class(a) < combining_class(b); });
  }
}

void decompose(char32_t code_point, bool compatibility, CodePoints& out) {
  std::array<utf8proc_int32_t, 18> parts{};  // U+FDFA has the longest decomposition
  const auto options =
      static_cast<utf8proc_option_t>(UTF8PROC_DECOMPOSE | (compatibility ? UTF8PROC_COMPAT : 0));
  const auto count = utf8proc_decompose_char(static_cast<utf8proc_int32_t>(code_point), parts.data(),
                                             parts.size(), options, nullptr);
  out.insert(out.end(), parts.begin(), parts.begin() + count);
}

std::string to_unicode_form(std::string_view text, Normalizer::UnicodeForm form) {
  std::string result;
  CodePoints decomposed;
  const auto flush = [&] {
    order_marks(decomposed);
    if (form.composed) {
      constexpr auto kCompose = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
      decomposed.resize(utf8proc_normalize_utf32(decomposed.data(), std::ssize(decomposed), kCompose));
    }
    for (const utf8proc_int32_t code_point : decomposed) append_utf8(result, code_point);
    decomposed.clear();
  };
  while (!text.empty()) {
    const Utf8Character character = first_character(text);
    text.remove_prefix(character.size);
    // ASCII joins nothing before it, and nothing after it but a mark.
    const bool lone_ascii =
        character.size == 1 && (text.empty() || static_cast<unsigned char>(text[0]) < 0x80);
    if (lone_ascii || is_exempt_from_normalization(character.code_point)) {
      if (!decomposed.empty()) flush();
      append_utf8(result, character.code_point);
    } else {
      decompose(character.code_point, form.compatibility, decomposed);
    }
  }
  flush();
  return result;
}

std::string to_lowercase(std::string_view text) {
  constexpr char32_t kDottedCapitalI = 0x130;  // the one letter whose lower case is two characters
  std::string result;
  while (!text.empty()) {
    const Utf8Character character = first_character(text);
    text.remove_prefix(character.size);
    append_utf8(result, utf8proc_tolower(static_cast<utf8proc_int32_t>(character.code_point)));
    if (character.code_point == kDottedCapitalI) result += "\u0307";
  }
  return result;
}

std::string replace_matches(std::string_view text, const Normalizer::Replace& replace, Growth growth) {
  std::string result;
  size_t copied = 0;
  for (const TextRange match : replace.pattern.find_all(text)) {
    result.append(text.substr(copied, match.begin - copied)).append(replace.content);
    growth.check(result.size());
    copied = match.end;
  }
  return result.append(text.substr(copied));
}

std::string space_out_matches(std::string_view text, const Pattern& pattern) {
  std::string result;
  size_t copied = 0;
  for (const TextRange match : pattern.find_all(text)) {
    result.append(text.substr(copied, match.begin - copied)).append(" ");
    result.append(text.substr(match.begin, match.end - match.begin)).append(" ");
    copied = match.end;
  }
  return result.append(text.substr(copied));
}

}  // namespace

std::string Normalizer::apply(std::string_view text, Ends ends) const {
  const Growth growth(text.size());
  std::string result(text);
  const Overloaded run{
      [&](const UnicodeForm& form) { result = to_unicode_form(result, form); },
      [&](const Lowercase&) { result = to_lowercase(result); },
      [&](const Replace& replace) { result = replace_matches(result, replace, growth); },
      [&](const SpaceOut& space_out) { result = space_out_matches(result, space_out.pattern); },
      [&](const Prepend& prepend) {
        if (ends.start && !result.empty()) result.insert(0, prepend.text);
      },
      [&](const Strip& strip) {
        if (strip.right && ends.end) result.resize(strip_right(result).size());
        if (strip.left && ends.start) result.erase(0, result.size() - strip_left(result).size());
      },
  };
  for (const Step& step : steps) {
    std::visit(run, step);
    growth.check(result.size());
  }
  return result;
}

std::string_view strip_left(std::string_view text) {
  while (!text.empty()) {
    const Utf8Character character = first_character(text);
    if (!is_space(character.code_point)) break;
    text.remove_prefix(character.size);
  }
  return text;
}

std::string_view strip_right(std::string_view text) {
  while (!text.empty()) {
    const Utf8Character character = last_character(text);
    if (!is_space(character.code_point)) break;
    text.remove_suffix(character.size);
  }
  return text;
}

std::string replace_all(std::string_view text, std::string_view from, std::string_view to, Growth growth) {
  std::string result;
  for (size_t at = text.find(from); !from.empty() && at != std::string_view::npos; at = text.find(from)) {
    result.append(text.substr(0, at)).append(to);
    growth.check(result.size());
    text.remove_prefix(at + from.size());
  }
  return result.append(text);
}

}  // namespace isotone
