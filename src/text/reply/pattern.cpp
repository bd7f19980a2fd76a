#include "text/reply/pattern.h"

#include <algorithm>

namespace isotone {

std::string_view trim_start(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(kWhitespace), text.size()));
}

std::string_view trim_end(std::string_view text) {
  return text.substr(0, text.find_last_not_of(kWhitespace) + 1);
}

Progress match_exactly(std::string_view wanted, std::string_view text) {
  if (text.starts_with(wanted)) return Progress::whole;
  return wanted.starts_with(text) ? Progress::unfinished : Progress::malformed;
}

Match match_pattern(std::string_view pattern, std::string_view name, std::string_view text) {
  std::string_view rest = text;
  for (pattern = trim_end(pattern); !pattern.empty();) {
    if (is_whitespace(pattern[0])) {
      pattern = trim_start(pattern);
      rest = trim_start(rest);
    } else if (pattern.starts_with(kIdPlace)) {
      pattern.remove_prefix(kIdPlace.size());
      rest.remove_prefix(std::min(rest.find_first_not_of(kIdCharacters), rest.size()));
    } else {
      const bool is_name = pattern.starts_with(kNamePlace);
      const std::string_view wanted = is_name ? name : pattern.substr(0, 1);
      if (const Progress progress = match_exactly(wanted, rest); progress != Progress::whole)
        return {progress};
      pattern.remove_prefix(is_name ? kNamePlace.size() : 1);
      rest.remove_prefix(wanted.size());
    }
  }
  return {Progress::whole, text.size() - rest.size()};
}

std::string fill_pattern(std::string_view pattern, std::string_view name, std::string_view id) {
  std::string text;
  while (!pattern.empty()) {
    const bool is_name = pattern.starts_with(kNamePlace);
    const bool is_id = pattern.starts_with(kIdPlace);
    text += is_name ? name : is_id ? id : pattern.substr(0, 1);
    pattern.remove_prefix(is_name ? kNamePlace.size() : is_id ? kIdPlace.size() : 1);
  }
  return text;
}

}  // namespace isotone
