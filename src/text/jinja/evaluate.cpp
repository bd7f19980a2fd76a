// The interpreter's expressions and calls.
#include "base/fail.h"
#include "text/jinja/access.h"
#include "text/jinja/interpreter.h"
#include "text/jinja/loop.h"
#include "text/jinja/print.h"

namespace isotone::jinja {
namespace {

using ExpressionKind = Expression::Kind;

void add_argument(Arguments& arguments, const Expression& expression, const Value& value) {
  if (expression.kind == ExpressionKind::named) {
    arguments.named.set(expression.value, value);
  } else if (expression.kind == ExpressionKind::spread) {
    for (Value item : iterate(value)) arguments.positional.push(std::move(item));
  } else if (expression.kind == ExpressionKind::spread_named) {
    for (const Dict::Entry& entry : value.dict()) arguments.named.set(entry.key.text(), entry.value);
  } else {
    arguments.positional.push(value);
  }
}

// Gives a macro's scope the arguments that were passed. Defaults come later, as they may use these.
void bind_arguments(const Statement& definition, const Arguments& arguments, Dict& variables) {
  const Signature& signature = definition.signature;
  const Text& name = definition.expressions[0].value.text();
  const size_t count = std::min(signature.parameters.size(), arguments.positional.size());
  for (size_t at = 0; at < count; ++at) variables.set(signature.parameters[at].name, arguments[at]);
  if (signature.takes_varargs) {
    variables.set(Text("varargs"), without_first(arguments.positional, count).as(List::Kind::tuple));
  } else if (count < arguments.positional.size()) {
    fail("the macro '{}' takes at most {} arguments", name.bytes(), count);
  }
  if (signature.takes_caller) variables.set(Text("caller"), Undefined{Text("caller")});

  Dict extra;
  for (const Dict::Entry& entry : arguments.named) {
    bool known = signature.takes_caller && entry.key.text().bytes() == "caller";
    for (size_t at = count; at < signature.parameters.size() && !known; ++at) {
      known = equal(signature.parameters[at].name, entry.key);
    }
    if (!known && !signature.takes_kwargs) {
      fail("the macro '{}' does not take the named argument '{}'", name.bytes(), entry.key.text().bytes());
    }
    (known ? variables : extra).set(entry.key, entry.value);
  }
  if (signature.takes_kwargs) variables.set(Text("kwargs"), std::move(extra));
}

}  // namespace

// Each kind has a function of its own, which keeps the frames of a deep recursion small.
Value Interpreter::evaluate(const Expression& expression, const Scope& scope) {
  line_ = expression.line;
  const Budget::Level level;
  switch (expression.kind) {
    case ExpressionKind::constant:
      return expression.value;
    case ExpressionKind::variable:
      return variable(expression, scope);
    case ExpressionKind::list:
    case ExpressionKind::tuple:
      return sequence(expression, scope);
    case ExpressionKind::dict:
      return dict(expression, scope);
    case ExpressionKind::attribute:
    case ExpressionKind::item:
      return member(expression, scope);
    case ExpressionKind::slice:
      return slice(expression, scope);
    case ExpressionKind::call:
      return invocation(expression, scope);
    case ExpressionKind::filter:
    case ExpressionKind::test:
      return application(expression, scope);
    case ExpressionKind::named:
    case ExpressionKind::spread:
    case ExpressionKind::spread_named:
      return operand(expression, 0, scope);
    case ExpressionKind::negative:
    case ExpressionKind::logical_not:
      return unary(expression, scope);
    case ExpressionKind::logical_and:
    case ExpressionKind::logical_or:
      return logical(expression, scope);
    case ExpressionKind::concatenate:
      return concatenation(expression, scope);
    case ExpressionKind::arithmetic:
      return arithmetic(expression, scope);
    case ExpressionKind::compare:
      return comparison(expression, scope);
    case ExpressionKind::conditional:
      break;
  }
  return conditional(expression, scope);
}

Value Interpreter::operand(const Expression& parent, size_t index, const Scope& scope) {
  Value value = evaluate(parent.operands[index], scope);
  line_ = parent.line;
  return value;
}

Value Interpreter::variable(const Expression& expression, const Scope& scope) {
  for (const Scope* outer = &scope; outer != nullptr; outer = outer->parent) {
    Budget::scan(4);
    if (const Value* found = outer->variables.find(expression.value)) return *found;
  }
  return Undefined{expression.value.text()};
}

Value Interpreter::sequence(const Expression& expression, const Scope& scope) {
  List items;
  for (size_t at = 0; at < expression.operands.size(); ++at) items.push(operand(expression, at, scope));
  return items.as(expression.kind == ExpressionKind::tuple ? List::Kind::tuple : List::Kind::list);
}

Value Interpreter::dict(const Expression& expression, const Scope& scope) {
  Dict result;
  for (size_t at = 0; at < expression.operands.size(); at += 2) {
    const Value key = operand(expression, at, scope);
    result.set(key, operand(expression, at + 1, scope));
  }
  return result;
}

Value Interpreter::member(const Expression& expression, const Scope& scope) {
  const Value object = operand(expression, 0, scope);
  if (expression.kind == ExpressionKind::attribute) return get_attribute(object, expression.value);
  return get_item(object, operand(expression, 1, scope));
}

Value Interpreter::slice(const Expression& expression, const Scope& scope) {
  const Value object = operand(expression, 0, scope);
  const Value start = operand(expression, 1, scope);
  const Value stop = operand(expression, 2, scope);
  return get_slice(object, start, stop, operand(expression, 3, scope));
}

Value Interpreter::invocation(const Expression& expression, const Scope& scope) {
  const Value callee = operand(expression, 0, scope);
  return call(callee, arguments_of(expression, scope));
}

Value Interpreter::application(const Expression& expression, const Scope& scope) {
  if (expression.builtin == nullptr) {
    fail("there is no {} named '{}'", expression.kind == ExpressionKind::filter ? "filter" : "test",
         expression.value.text().bytes());
  }
  const Value input = operand(expression, 0, scope);
  return call_builtin(*expression.builtin, input, arguments_of(expression, scope));
}

Value Interpreter::unary(const Expression& expression, const Scope& scope) {
  const Value value = operand(expression, 0, scope);
  return expression.kind == ExpressionKind::negative ? negate(value) : Value(!value.is_true());
}

Value Interpreter::logical(const Expression& expression, const Scope& scope) {
  const bool goes_on_when = expression.kind == ExpressionKind::logical_and;
  Value value = operand(expression, 0, scope);
  for (size_t at = 1; at < expression.operands.size() && value.is_true() == goes_on_when; ++at) {
    value = operand(expression, at, scope);
  }
  return value;
}

Value Interpreter::concatenation(const Expression& expression, const Scope& scope) {
  Text text = to_text(operand(expression, 0, scope)).with_markup(false);
  for (size_t at = 1; at < expression.operands.size(); ++at)
    text.append(to_text(operand(expression, at, scope)));
  return text;
}

Value Interpreter::arithmetic(const Expression& expression, const Scope& scope) {
  const Value left = operand(expression, 0, scope);
  return calculate(expression.arithmetic, left, operand(expression, 1, scope));
}

Value Interpreter::comparison(const Expression& expression, const Scope& scope) {
  Value left = operand(expression, 0, scope);
  for (size_t at = 0; at < expression.comparisons.size(); ++at) {
    Value right = operand(expression, at + 1, scope);
    if (!compare(expression.comparisons[at], left, right)) return false;
    left = std::move(right);
  }
  return true;
}

Value Interpreter::conditional(const Expression& expression, const Scope& scope) {
  if (operand(expression, 1, scope).is_true()) return operand(expression, 0, scope);
  if (expression.operands.size() > 2) return operand(expression, 2, scope);
  return Undefined{Text("else"), "inline if"};
}

Arguments Interpreter::arguments_of(const Expression& expression, const Scope& scope) {
  Arguments arguments;
  for (size_t at = 1; at < expression.operands.size(); ++at) {
    add_argument(arguments, expression.operands[at], operand(expression, at, scope));
  }
  return arguments;
}

Value Interpreter::call(const Value& callee, const Arguments& arguments) {
  if (callee.is(Type::macro)) return call_macro(callee.macro(), arguments);
  if (callee.is(Type::loop)) return callee.loop().recurse(arguments[0]);
  const Function& function = callee.function();
  Value result = call_builtin(*function.builtin, function.self, arguments);
  if (function.builtin->name != "namespace") return result;
  return make_namespace(result.dict());
}

Value Interpreter::call_macro(const Macro& macro, const Arguments& arguments) {
  const ScopeHandle outer = macro.scope.lock();
  if (!outer) fail("a macro is called after the end of the block that defined it");
  const Statement& definition = *macro.definition;
  const ScopeHandle scope = inside(outer.get());
  bind_arguments(definition, arguments, scope->variables);
  for (const Parameter& parameter : definition.signature.parameters) {
    if (scope->variables.find(parameter.name) != nullptr) continue;
    scope->variables.set(parameter.name, Undefined{parameter.name.text()});
    if (parameter.fallback) scope->variables.set(parameter.name, evaluate(*parameter.fallback, *scope));
  }
  return capture([&] { execute(definition.bodies[0], scope); });
}

Value Interpreter::make_namespace(const Dict& initial) {
  memory_.add(sizeof(Dict));
  Dict& attributes = *namespaces_.emplace_back(std::make_unique<Dict>());
  for (const Dict::Entry& entry : initial) attributes.set(entry.key, entry.value);
  return Namespace{&attributes};
}

}  // namespace isotone::jinja
