// Tokens to expressions, with Jinja's grammar and precedence.
#pragma once

#include <string_view>
#include <vector>

#include "text/jinja/syntax.h"
#include "text/jinja/token_stream.h"

namespace isotone::jinja {

class ExpressionParser {
 public:
  explicit ExpressionParser(TokenStream& tokens) : tokens_(tokens) {}

  Expression expression();
  // Expressions with commas between them make a tuple.
  Expression tuple() { return sequence(&ExpressionParser::expression); }
  // Likewise, but leaves a following `if` to the statement.
  Expression tuple_before_if() { return sequence(&ExpressionParser::disjunction); }
  // What `set`, `for` and `with` assign to.
  Expression target() { return sequence(&ExpressionParser::single_target); }
  // Reads `name(arguments)`, the part of a filter after its bar.
  Expression filter(Expression input);
  Expression variable(std::string_view name) const;

 private:
  using Kind = Expression::Kind;
  using Rule = Expression (ExpressionParser::*)();

  Expression node(Kind kind, Value value = {}) const;
  Expression around(Kind kind, Expression operand, Value value = {}) const;

  Expression sequence(Rule item);
  Expression chain(Kind kind, std::string_view separator, Rule operand);
  Expression single_target();

  // From the loosest binding to the tightest.
  Expression disjunction();
  Expression conjunction();
  Expression negation();
  Expression comparison();
  Expression sum();
  Expression concatenation();
  Expression product();
  Expression power();
  Expression filtered();
  Expression signed_value();
  Expression postfix(Expression object);
  Expression primary();

  Expression arithmetic(std::initializer_list<std::pair<std::string_view, Arithmetic>> symbols, Rule operand);
  Expression collection(Kind kind, std::string_view close);
  Expression subscript(Expression object);
  Expression test(Expression input);
  Expression with_arguments(Expression call);

  TokenStream& tokens_;
};

}  // namespace isotone::jinja
