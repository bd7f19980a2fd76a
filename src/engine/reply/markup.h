// A style's markers and patterns as parts of a grammar, for one tokenizer.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "grammar/expression.h"
#include "text/tokenizer.h"

namespace isotone {

class Markup {
 public:
  // The tokenizer must outlive it.
  explicit Markup(const Tokenizer& tokenizer) : tokenizer_(tokenizer) {}

  // This text, with each special token in it as that token.
  grammar::Expression exactly(std::string_view text) const;
  // As in text/reply/pattern.h. The name stays text. Unless `loose`, whitespace stands for itself.
  grammar::Expression pattern(std::string_view pattern, std::string_view name = "", int id_length = 0,
                              bool loose = true) const;
  // The special tokens in a text.
  std::vector<int32_t> tokens_in(std::string_view text) const;

 private:
  // The special token with which the text starts, or -1.
  int32_t token_at(std::string_view text) const;

  const Tokenizer& tokenizer_;
};

}  // namespace isotone
