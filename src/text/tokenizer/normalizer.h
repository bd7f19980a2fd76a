// The rewriting of text that comes before it is split into words.
#pragma once

#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "text/tokenizer/growth.h"
#include "text/tokenizer/pattern.h"

namespace isotone {

struct Normalizer {
  struct UnicodeForm {
    bool compatibility = false;  // the K of NFKC and NFKD
    bool composed = false;
  };
  struct Lowercase {};
  struct Prepend {
    std::string text;
  };
  struct Replace {
    Pattern pattern;
    std::string content;
  };
  // Puts a space on each side of every match.
  struct SpaceOut {
    Pattern pattern;
  };
  struct Strip {
    bool left = false;
    bool right = false;
  };
  using Step = std::variant<UnicodeForm, Lowercase, Prepend, Replace, SpaceOut, Strip>;

  // Which ends of a whole text a part of it has. Prepend and Strip act only there.
  struct Ends {
    bool start = false;
    bool end = false;
  };

  std::string apply(std::string_view text, Ends ends = {true, true}) const;

  std::vector<Step> steps;
};

// Valid UTF-8 without the Unicode white space at one end.
std::string_view strip_left(std::string_view text);
std::string_view strip_right(std::string_view text);

std::string replace_all(std::string_view text, std::string_view from, std::string_view to, Growth growth);

}  // namespace isotone
