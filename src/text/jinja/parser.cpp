// Tokens to statements.
#include <algorithm>
#include <string>

#include "base/saved_text.h"
#include "text/jinja/expression_parser.h"
#include "text/jinja/located_error.h"
#include "text/jinja/scoping.h"
#include "text/jinja/syntax.h"
#include "text/jinja/token_stream.h"

namespace isotone::jinja {
namespace {

constexpr size_t kMaxTemplateBytes = size_t{1} << 20;

bool mentions(const Expression& expression, std::string_view name) {
  if (expression.kind == Expression::Kind::variable) return expression.value.text().bytes() == name;
  return std::any_of(expression.operands.begin(), expression.operands.end(),
                     [name](const Expression& operand) { return mentions(operand, name); });
}

bool mentions(const Body& body, std::string_view name) {
  const auto in_part = [name](const auto& part) { return mentions(part, name); };
  return std::any_of(body.begin(), body.end(), [&](const Statement& statement) {
    return std::any_of(statement.expressions.begin(), statement.expressions.end(), in_part) ||
           std::any_of(statement.bodies.begin(), statement.bodies.end(), in_part);
  });
}

class Parser {
 public:
  explicit Parser(TokenStream& tokens) : tokens_(tokens), expressions_(tokens) {}

  // Reads to the end of the template, or to the word of a tag that is one of `ends`.
  Body body(std::initializer_list<std::string_view> ends) {
    const TokenStream::Nested nested(tokens_);
    Body result;
    while (!tokens_.is(Token::Kind::end)) {
      Statement statement{.line = tokens_.line()};
      if (tokens_.is(Token::Kind::data)) {
        statement.expressions.push_back({.line = statement.line, .value = tokens_.take().value});
      } else if (tokens_.accept("{{")) {
        statement.expressions.push_back(expressions_.tuple());
        tokens_.expect("}}");
      } else {
        tokens_.expect("{%");
        if (std::find(ends.begin(), ends.end(), tokens_.peek().spelling) != ends.end()) break;
        read_tag(statement);
        tokens_.expect("%}");
      }
      result.push_back(std::move(statement));
    }
    return result;
  }

 private:
  using Kind = Statement::Kind;

  // Closes the current tag and reads a body. Returns the word that ended it.
  std::string_view read_body(Statement& statement, std::initializer_list<std::string_view> ends) {
    tokens_.accept(":");
    tokens_.expect("%}");
    statement.bodies.push_back(body(ends));
    if (tokens_.is(Token::Kind::end)) {
      fail("the block at line {} is never closed with '{}'", statement.line, *ends.begin());
    }
    return tokens_.take().spelling;
  }

  void read_tag(Statement& statement) {
    const std::string_view word = tokens_.expect_name();
    if (word == "if") return read_if(statement);
    if (word == "for") return read_for(statement);
    if (word == "set") return read_set(statement);
    if (word == "macro") return read_macro(statement);
    if (word == "call") return read_call(statement);
    if (word == "filter") return read_filter(statement);
    if (word == "with") return read_with(statement);
    if (word == "generation") {
      statement.kind = Kind::scope;
      read_body(statement, {"endgeneration"});
    } else if (word == "break" || word == "continue") {
      if (!in_loop_) fail("'{}' is outside a loop", word);
      statement.kind = word == "break" ? Kind::break_loop : Kind::continue_loop;
    } else {
      fail("the tag '{}' is unknown or out of place", word);
    }
  }

  void read_if(Statement& statement) {
    statement.kind = Kind::branch;
    std::string_view end = "elif";
    while (end == "elif") {
      statement.expressions.push_back(expressions_.tuple_before_if());
      end = read_body(statement, {"endif", "elif", "else"});
    }
    if (end == "else") read_body(statement, {"endif"});
  }

  void read_for(Statement& statement) {
    statement.kind = Kind::loop;
    statement.expressions.push_back(expressions_.target());
    tokens_.expect("in");
    statement.expressions.push_back(expressions_.tuple_before_if());
    if (tokens_.accept("if")) statement.expressions.push_back(expressions_.expression());
    statement.recursive = tokens_.accept("recursive");
    const bool was_in_loop = std::exchange(in_loop_, true);
    const std::string_view end = read_body(statement, {"endfor", "else"});
    in_loop_ = was_in_loop;
    if (end == "else") read_body(statement, {"endfor"});
  }

  Expression filters(Expression input) {
    while (tokens_.accept("|")) input = expressions_.filter(std::move(input));
    return input;
  }

  void read_set(Statement& statement) {
    statement.expressions.push_back(expressions_.target());
    if (tokens_.accept("=")) {
      statement.kind = Kind::assign;
      statement.expressions.push_back(expressions_.tuple());
      return;
    }
    statement.kind = Kind::assign_block;
    statement.expressions.push_back(filters(expressions_.variable(kBlockText)));
    read_body(statement, {"endset"});
  }

  void read_filter(Statement& statement) {
    statement.kind = Kind::filter_block;
    statement.expressions.push_back(filters(expressions_.filter(expressions_.variable(kBlockText))));
    read_body(statement, {"endfilter"});
  }

  void read_with(Statement& statement) {
    statement.kind = Kind::scope;
    while (!tokens_.is("%}")) {
      if (!statement.expressions.empty()) tokens_.expect(",");
      statement.expressions.push_back(expressions_.target());
      tokens_.expect("=");
      statement.expressions.push_back(expressions_.expression());
    }
    read_body(statement, {"endwith"});
  }

  void read_parameters(Signature& signature) {
    tokens_.expect("(");
    while (!tokens_.is(")")) {
      Parameter parameter{.name = Text(tokens_.expect_name())};
      if (tokens_.accept("=")) parameter.fallback = expressions_.expression();
      signature.parameters.push_back(std::move(parameter));
      if (!tokens_.accept(",")) break;
    }
    tokens_.expect(")");
  }

  void read_macro_body(Statement& statement, std::string_view end) {
    const bool was_in_loop = std::exchange(in_loop_, false);
    read_body(statement, {end});
    in_loop_ = was_in_loop;
    const auto asks_for = [&statement](std::string_view name) {
      const std::vector<Parameter>& parameters = statement.signature.parameters;
      return mentions(statement.bodies[0], name) &&
             std::none_of(parameters.begin(), parameters.end(), [name](const Parameter& parameter) {
               return parameter.name.text().bytes() == name;
             });
    };
    statement.signature.takes_varargs = asks_for("varargs");
    statement.signature.takes_kwargs = asks_for("kwargs");
    statement.signature.takes_caller = asks_for("caller");
  }

  void read_macro(Statement& statement) {
    statement.kind = Kind::macro;
    statement.expressions.push_back(expressions_.variable(tokens_.expect_name()));
    read_parameters(statement.signature);
    read_macro_body(statement, "endmacro");
  }

  void read_call(Statement& statement) {
    statement.kind = Kind::call_block;
    if (tokens_.is("(")) read_parameters(statement.signature);
    statement.expressions.push_back(expressions_.variable("caller"));
    statement.expressions.push_back(expressions_.expression());
    if (statement.expressions[1].kind != Expression::Kind::call) fail("'call' needs a call to a macro");
    read_macro_body(statement, "endcall");
  }

  TokenStream& tokens_;
  ExpressionParser expressions_;
  bool in_loop_ = false;
};

}  // namespace

Body parse(std::string_view text, std::string_view source) {
  if (text.size() > kMaxTemplateBytes) {
    fail("{}: the template has {} bytes, and the limit is {}", source, text.size(), kMaxTemplateBytes);
  }
  std::string clean = decode_saved_text(text, source);
  std::replace(clean.begin(), clean.end(), '\r', '\n');
  TokenStream tokens(lex(clean, source));
  try {
    Body body = Parser(tokens).body({});
    hide_assigned_variables(body);
    return body;
  } catch (const Error& error) {
    throw error_at(source, tokens.line(), error);
  }
}

}  // namespace isotone::jinja
