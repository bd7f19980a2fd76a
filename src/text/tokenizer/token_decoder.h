// A decoder, reduced to what it does to each token and to the start of the text.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace isotone {

struct TokenDecoder {
  struct Replacement {
    std::string from;
    std::string to;
  };

  void append(std::string& bytes, std::string_view token) const;

  std::vector<Replacement> replacements;
  std::optional<std::string> continuation;  // a token that starts with it loses it, and gets no space
  bool byte_alphabet = false;
  bool byte_fallback = false;
  bool separate_with_spaces = false;
  bool drops_leading_space = false;
};

}  // namespace isotone
