// Template text to tokens, with Jinja's whitespace control, trim_blocks and lstrip_blocks.
#pragma once

#include <string_view>
#include <vector>

#include "text/jinja/value.h"

namespace isotone::jinja {

struct Token {
  enum class Kind {
    data,  // text outside tags
    name,
    symbol,  // an operator, a bracket, or one of {{ }} {% %}
    string,
    number,
    end,
  };

  Kind kind = Kind::end;
  int line = 0;
  std::string_view spelling;
  Value value;  // of data, a string or a number
};

// `text` has only \n between lines. The tokens point into it, and the last is Kind::end.
std::vector<Token> lex(std::string_view text, std::string_view source);

}  // namespace isotone::jinja
