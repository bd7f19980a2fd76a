#include "text/jinja/expression_parser.h"

#include <algorithm>
#include <array>

namespace isotone::jinja {
namespace {

// Evaluating and destroying a tree recurse, and `a + b + c...` deepens it without any bracket.
constexpr int kMaxHeight = 256;

void add(Expression& parent, Expression operand) {
  parent.height = std::max(parent.height, operand.height + 1);
  if (parent.height > kMaxHeight) fail("an expression is more than {} operations deep", kMaxHeight);
  parent.operands.push_back(std::move(operand));
}

std::optional<Comparison> take_comparison(TokenStream& tokens) {
  static constexpr std::array kSymbols{"==", "!=", "<", "<=", ">", ">=", "in"};
  for (size_t at = 0; at < kSymbols.size(); ++at) {
    if (tokens.accept(kSymbols[at])) return static_cast<Comparison>(at);
  }
  if (tokens.is("in", 1) && tokens.accept("not") && tokens.accept("in")) return Comparison::not_in;
  return std::nullopt;
}

}  // namespace

Expression ExpressionParser::node(Kind kind, Value value) const {
  return {.kind = kind, .line = tokens_.line(), .value = std::move(value)};
}

Expression ExpressionParser::around(Kind kind, Expression operand, Value value) const {
  Expression result = node(kind, std::move(value));
  add(result, std::move(operand));
  return result;
}

Expression ExpressionParser::variable(std::string_view name) const {
  return node(Kind::variable, Text(name));
}

Expression ExpressionParser::sequence(Rule item) {
  Expression first = (this->*item)();
  if (!tokens_.is(",")) return first;
  Expression result = around(Kind::tuple, std::move(first));
  while (tokens_.accept(",") && !tokens_.is("}}") && !tokens_.is("%}") && !tokens_.is(")") &&
         !tokens_.is("in")) {
    add(result, (this->*item)());
  }
  return result;
}

Expression ExpressionParser::chain(Kind kind, std::string_view separator, Rule operand) {
  Expression first = (this->*operand)();
  if (!tokens_.is(separator)) return first;
  Expression result = around(kind, std::move(first));
  while (tokens_.accept(separator)) add(result, (this->*operand)());
  return result;
}

Expression ExpressionParser::single_target() {
  const TokenStream::Nested nested(tokens_);
  if (tokens_.accept("(")) {
    Expression inner = target();
    tokens_.expect(")");
    return inner;
  }
  Expression name = variable(tokens_.expect_name());
  if (!tokens_.accept(".")) return name;
  return around(Kind::attribute, std::move(name), Text(tokens_.expect_name()));
}

Expression ExpressionParser::expression() {
  const TokenStream::Nested nested(tokens_);
  Expression result = disjunction();
  while (tokens_.accept("if")) {
    result = around(Kind::conditional, std::move(result));
    add(result, disjunction());
    if (tokens_.accept("else")) add(result, expression());
  }
  return result;
}

Expression ExpressionParser::disjunction() {
  return chain(Kind::logical_or, "or", &ExpressionParser::conjunction);
}

Expression ExpressionParser::conjunction() {
  return chain(Kind::logical_and, "and", &ExpressionParser::negation);
}

Expression ExpressionParser::negation() {
  if (!tokens_.accept("not")) return comparison();
  const TokenStream::Nested nested(tokens_);
  return around(Kind::logical_not, negation());
}

Expression ExpressionParser::comparison() {
  Expression result = sum();
  for (bool first = true; const std::optional<Comparison> next = take_comparison(tokens_); first = false) {
    if (first) result = around(Kind::compare, std::move(result));
    result.comparisons.push_back(*next);
    add(result, sum());
  }
  return result;
}

Expression ExpressionParser::arithmetic(
    std::initializer_list<std::pair<std::string_view, Arithmetic>> symbols, Rule operand) {
  Expression result = (this->*operand)();
  while (true) {
    const auto* found = std::find_if(symbols.begin(), symbols.end(),
                                     [this](const auto& symbol) { return tokens_.is(symbol.first); });
    if (found == symbols.end()) return result;
    result = around(Kind::arithmetic, std::move(result));
    result.arithmetic = found->second;
    tokens_.take();
    add(result, (this->*operand)());
  }
}

Expression ExpressionParser::sum() {
  return arithmetic({{"+", Arithmetic::add}, {"-", Arithmetic::subtract}}, &ExpressionParser::concatenation);
}

Expression ExpressionParser::concatenation() {
  return chain(Kind::concatenate, "~", &ExpressionParser::product);
}

Expression ExpressionParser::product() {
  return arithmetic({{"*", Arithmetic::multiply},
                     {"/", Arithmetic::divide},
                     {"//", Arithmetic::floor_divide},
                     {"%", Arithmetic::modulo}},
                    &ExpressionParser::power);
}

Expression ExpressionParser::power() {
  return arithmetic({{"**", Arithmetic::power}}, &ExpressionParser::filtered);
}

Expression ExpressionParser::filtered() {
  Expression result = signed_value();
  while (true) {
    if (tokens_.accept("|")) {
      result = filter(std::move(result));
    } else if (tokens_.accept("is")) {
      result = test(std::move(result));
    } else if (tokens_.is("(")) {
      result = with_arguments(around(Kind::call, std::move(result)));
    } else {
      return result;
    }
  }
}

Expression ExpressionParser::signed_value() {
  if (!tokens_.is("-") && !tokens_.is("+")) return postfix(primary());
  const TokenStream::Nested nested(tokens_);
  const bool plus = tokens_.take().spelling == "+";
  Expression negative = around(Kind::negative, signed_value());
  if (!plus) return negative;
  return around(Kind::negative, std::move(negative));
}

Expression ExpressionParser::postfix(Expression object) {
  while (true) {
    if (tokens_.is("(")) {
      object = with_arguments(around(Kind::call, std::move(object)));
    } else if (tokens_.accept("[")) {
      object = subscript(std::move(object));
    } else if (!tokens_.accept(".")) {
      return object;
    } else if (tokens_.is(Token::Kind::number)) {
      object = around(Kind::item, std::move(object));
      add(object, primary());
    } else {
      object = around(Kind::attribute, std::move(object));
      object.value = Text(tokens_.expect_name());
    }
  }
}

Expression ExpressionParser::primary() {
  if (tokens_.accept("[")) return collection(Kind::list, "]");
  if (tokens_.accept("{")) return collection(Kind::dict, "}");
  if (tokens_.accept("(")) {
    Expression inner = tokens_.is(")") ? node(Kind::tuple) : tuple();
    tokens_.expect(")");
    return inner;
  }
  Expression result = node(Kind::constant);
  if (tokens_.is(Token::Kind::number)) {
    result.value = tokens_.take().value;
  } else if (tokens_.is(Token::Kind::string)) {
    Text text = tokens_.take().value.text();
    while (tokens_.is(Token::Kind::string)) text.append(tokens_.take().value.text());
    result.value = text;
  } else if (tokens_.accept("true") || tokens_.accept("True")) {
    result.value = true;
  } else if (tokens_.accept("false") || tokens_.accept("False")) {
    result.value = false;
  } else if (!tokens_.accept("none") && !tokens_.accept("None")) {
    if (!tokens_.is(Token::Kind::name)) tokens_.fail_expecting("an expression");
    result.kind = Kind::variable;
    result.value = Text(tokens_.take().spelling);
  }
  return result;
}

Expression ExpressionParser::collection(Kind kind, std::string_view close) {
  Expression result = node(kind);
  while (!tokens_.is(close)) {
    add(result, expression());
    if (kind == Kind::dict) {
      tokens_.expect(":");
      add(result, expression());
    }
    if (!tokens_.accept(",")) break;
  }
  tokens_.expect(close);
  return result;
}

Expression ExpressionParser::subscript(Expression object) {
  const auto bound = [this] {
    return tokens_.is(":") || tokens_.is("]") ? node(Kind::constant) : expression();
  };
  Expression result = around(Kind::item, std::move(object));
  add(result, tokens_.is(":") ? node(Kind::constant) : tuple());
  if (tokens_.accept(":")) {
    result.kind = Kind::slice;
    add(result, bound());
    add(result, tokens_.accept(":") ? bound() : node(Kind::constant));
  }
  tokens_.expect("]");
  return result;
}

Expression ExpressionParser::filter(Expression input) {
  Expression result = around(Kind::filter, std::move(input));
  result.value = Text(tokens_.expect_name());
  result.builtin = find_filter(result.value.text().bytes());
  if (!tokens_.is("(")) return result;
  return with_arguments(std::move(result));
}

Expression ExpressionParser::test(Expression input) {
  const bool negated = tokens_.accept("not");
  Expression result = around(Kind::test, std::move(input));
  result.value = Text(tokens_.expect_name());
  result.builtin = find_test(result.value.text().bytes());
  const bool word_follows =
      tokens_.is(Token::Kind::name) && !tokens_.is("else") && !tokens_.is("or") && !tokens_.is("and");
  if (tokens_.is("(")) {
    result = with_arguments(std::move(result));
  } else if (word_follows || tokens_.is(Token::Kind::string) || tokens_.is(Token::Kind::number) ||
             tokens_.is("[") || tokens_.is("{")) {
    add(result, postfix(primary()));
  }
  if (!negated) return result;
  return around(Kind::logical_not, std::move(result));
}

Expression ExpressionParser::with_arguments(Expression call) {
  tokens_.expect("(");
  while (!tokens_.is(")")) {
    if (tokens_.is("*") || tokens_.is("**")) {
      const Kind kind = tokens_.take().spelling == "*" ? Kind::spread : Kind::spread_named;
      add(call, around(kind, expression()));
    } else if (tokens_.is("=", 1)) {
      const Text name(tokens_.expect_name());
      tokens_.take();
      add(call, around(Kind::named, expression(), name));
    } else {
      add(call, expression());
    }
    if (!tokens_.accept(",")) break;
  }
  tokens_.expect(")");
  return call;
}

}  // namespace isotone::jinja
