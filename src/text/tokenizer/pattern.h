// A regular expression as tokenizer files write it: Oniguruma's syntax, run by PCRE2.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer.h"

namespace isotone {

class Pattern {
 public:
  // Errors, here and in find_all(), name `source`.
  Pattern(std::string_view expression, std::string_view source);
  // Matches exactly `text`.
  static Pattern literal(std::string_view text, std::string_view source);

  // The matches in valid UTF-8, from left to right, none overlapping.
  std::vector<TextRange> find_all(std::string_view text) const;

 private:
  struct Compiled;
  std::shared_ptr<const Compiled> compiled_;
};

}  // namespace isotone
