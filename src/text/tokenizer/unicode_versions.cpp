#include "text/tokenizer/unicode_versions.h"

#include <algorithm>
#include <span>

#include "base/saved_text.h"
#include "text/tokenizer/unicode_tables.h"
#include "text/tokenizer/utf8.h"

namespace isotone {
namespace {

const CharacterRange* find_range(std::span<const CharacterRange> ranges, char32_t code_point) {
  if (code_point < ranges.front().first) return nullptr;
  const auto found = std::partition_point(
      ranges.begin(), ranges.end(), [&](const CharacterRange& range) { return range.last < code_point; });
  return found != ranges.end() && found->first <= code_point ? &*found : nullptr;
}

}  // namespace

std::optional<std::string> with_older_characters(std::string_view text) {
  std::optional<std::string> older;
  for (size_t at = 0; at < text.size(); ++at) {
    if (static_cast<unsigned char>(text[at]) < 0xC0) continue;
    const Utf8Character character = first_character(text.substr(at));
    const CharacterRange* range = find_range(kNewCharacters, character.code_point);
    if (range == nullptr) continue;
    if (!older) older.emplace(text);
    std::string stand_in;
    append_utf8(stand_in, range->stand_in);
    older->replace(at, character.size, stand_in);
  }
  return older;
}

bool is_exempt_from_normalization(char32_t code_point) {
  return find_range(kExemptFromNormalization, code_point) != nullptr ||
         find_range(kNewCharacters, code_point) != nullptr;
}

}  // namespace isotone
