// The parts from which the grammar of a whole reply is composed. They are immutable and cheap to copy.
// A composition may be ambiguous: every reading is followed until the text rules it out.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace isotone::grammar {

struct ExpressionNode;
using Expression = std::shared_ptr<const ExpressionNode>;

// These bytes, however they are split into tokens. Special tokens and markers never spell them.
Expression literal(std::string_view text);
// This very token, which thereby becomes a marker: nowhere in the grammar does it match as text. It may be
// a stop token.
Expression token(int32_t id);
// Nothing, one space, or one or two line breaks and an indent.
Expression whitespace();

struct FreeText {
  std::vector<std::string> without;  // texts that may not occur in it
  std::vector<int32_t> tokens;       // special tokens or markers that may
};

// Any valid UTF-8, perhaps none. To end it at a token, follow it with token().
Expression text(const FreeText& options = {});
// Free text and then the terminator, at its first occurrence.
Expression text_until(std::string_view terminator, const FreeText& options = {});

Expression sequence(std::vector<Expression> parts);
// One of at least one.
Expression choice(std::vector<Expression> alternatives);
Expression optional(Expression part);
Expression zero_or_more(Expression part);
Expression one_or_more(Expression part);

struct ListItem {
  Expression expression;
  bool required = true;
};

// The items in order, less any that are not required, with `separator` between neighbours.
Expression list(std::vector<ListItem> items, Expression separator);

}  // namespace isotone::grammar
