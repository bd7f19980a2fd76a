// Small letters for names that are matched in either case. Only ASCII changes, whatever the locale.
#pragma once

#include <string>
#include <string_view>

namespace isotone {

inline std::string lowercase(std::string_view text) {
  std::string result(text);
  for (char& c : result) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return result;
}

}  // namespace isotone
