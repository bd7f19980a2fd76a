#include "text/tokenizer/pre_tokenizer.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <span>

#include "base/overloaded.h"
#include "text/tokenizer/added_tokens.h"
#include "text/tokenizer/byte_alphabet.h"
#include "text/tokenizer/normalizer.h"
#include "text/tokenizer/utf8.h"

namespace isotone {
namespace {

using Behavior = PreTokenizer::Behavior;

bool joins(Behavior behavior, bool previous_matched, bool matched) {
  switch (behavior) {
    case Behavior::merged_with_previous:
      return matched && !previous_matched;
    case Behavior::merged_with_next:
      return previous_matched && !matched;
    case Behavior::contiguous:
      return previous_matched == matched;
    default:
      return false;
  }
}

std::vector<TextRange> pieces_of(std::string_view text, const PreTokenizer::Split& split) {
  std::vector<TextRange> pieces;
  bool previous_matched = false;
  const auto add = [&](TextRange range, bool matched) {
    if (!pieces.empty() && joins(split.behavior, previous_matched, matched)) {
      pieces.back().end = range.end;
    } else if (!matched || split.behavior != Behavior::removed) {
      pieces.push_back(range);
    }
    previous_matched = matched;
  };
  size_t done = 0;
  for (const TextRange match : split.pattern.find_all(text)) {
    if (done < match.begin) add({done, match.begin}, split.invert);
    add(match, !split.invert);
    done = match.end;
  }
  if (done < text.size()) add({done, text.size()}, split.invert);
  return pieces;
}

// What the steps have added to all the pieces of one text.
struct Added {
  Growth growth;
  size_t bytes = 0;
};

void run(std::span<const PreTokenizer::Step> steps, std::string_view text, bool at_start,
         const PreTokenizer::OnWord& on_word, Added& added) {
  if (text.empty()) return;
  if (steps.empty()) {
    on_word(text);
    return;
  }
  const auto rest = steps.subspan(1);
  const auto pass_on = [&](std::string_view changed) {
    added.bytes += changed.size() - std::min(changed.size(), text.size());
    added.growth.check(added.bytes);
    run(rest, changed, at_start, on_word, added);
  };
  std::visit(Overloaded{
                 [&](const PreTokenizer::Split& split) {
                   for (const TextRange piece : pieces_of(text, split)) {
                     run(rest, text.substr(piece.begin, piece.end - piece.begin),
                         at_start && piece.begin == 0, on_word, added);
                   }
                 },
                 [&](const PreTokenizer::Prefix& prefix) {
                   const bool wanted = (at_start || !prefix.only_at_start) && !text.starts_with(prefix.text);
                   pass_on(wanted ? std::string(prefix.text).append(text) : text);
                 },
                 [&](const PreTokenizer::MarkSpaces& spaces) {
                   pass_on(replace_all(text, " ", spaces.mark, added.growth));
                 },
                 [&](const PreTokenizer::ToByteAlphabet&) { pass_on(to_byte_alphabet(text)); },
             },
             steps.front());
}

}  // namespace

void PreTokenizer::split(std::string_view text, bool at_start, const OnWord& on_word) const {
  Added added{Growth(text.size())};
  run(steps, text, at_start, on_word, added);
}

void PreTokenizer::cut_at_space_marks(const Vocabulary& vocabulary, std::string_view source) {
  if (vocabulary.find(kSpaceMark) == kNoToken) return;
  constexpr size_t kMostBridges = 64;
  // The characters that some token joins to a mark after them.
  std::set<char32_t> bridges{first_character(kSpaceMark).code_point};
  for (int32_t id = 0; id < vocabulary.size(); ++id) {
    const std::string_view spelling = vocabulary.spelling(id);
    for (size_t at = spelling.find(kSpaceMark, 1); at != std::string_view::npos;
         at = spelling.find(kSpaceMark, at + 1)) {
      if (is_valid_utf8(spelling.substr(0, at)))
        bridges.insert(last_character(spelling.substr(0, at)).code_point);
      if (bridges.size() > kMostBridges || at > kLongestAddedToken) return;
    }
  }
  std::string members;
  for (const char32_t bridge : bridges) members += fmt::format("\\x{{{:X}}}", static_cast<uint32_t>(bridge));
  steps.emplace_back(
      Split{Pattern(fmt::format("(?<![{}]){}+", members, kSpaceMark), source), Behavior::merged_with_next});
}

}  // namespace isotone
