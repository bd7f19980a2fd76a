// What lies behind an Expression.
#pragma once

#include <memory>
#include <vector>

#include "grammar/expression.h"
#include "grammar/machine.h"

namespace isotone::grammar {

struct ExpressionNode {
  enum class Kind { edge, sequence, choice, one_or_more, list };
  Kind kind = Kind::edge;
  Edge edge;
  std::shared_ptr<const void> owner;  // of the machine that the edge calls
  std::vector<Expression> parts;      // for a list, the separator
  std::vector<ListItem> items;
};

Expression expression_of(Edge edge, std::shared_ptr<const void> owner = nullptr);

// One machine for the whole expression, so that readings that meet become one. It is valid while `root` is.
Machine flatten(const ExpressionNode& root);

}  // namespace isotone::grammar
