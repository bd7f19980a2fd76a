// The interpreter's statements.
#include "base/fail.h"
#include "text/jinja/access.h"
#include "text/jinja/interpreter.h"
#include "text/jinja/located_error.h"
#include "text/jinja/loop.h"
#include "text/jinja/print.h"
#include "text/jinja/render.h"

namespace isotone::jinja {

using Kind = Statement::Kind;

Interpreter::ScopeHandle Interpreter::inside(const Scope* parent) {
  Budget::step();
  auto scope = std::make_shared<Scope>();
  scope->parent = parent;
  return scope;
}

Text Interpreter::run(const Body& body, const Dict& variables) {
  const ScopeHandle scope = inside(nullptr);
  for (const Builtin& function : global_functions()) {
    scope->variables.set(Text(function.name), Function{&function, {}});
  }
  for (const Dict::Entry& entry : variables) scope->variables.set(entry.key, entry.value);
  return capture([&] { execute(body, scope); });
}

Interpreter::Flow Interpreter::execute(const Body& body, const ScopeHandle& scope) {
  for (const Statement& statement : body) {
    if (const Flow flow = execute(statement, scope); flow != Flow::next) return flow;
  }
  return Flow::next;
}

Interpreter::Flow Interpreter::execute(const Statement& statement, const ScopeHandle& scope) {
  line_ = statement.line;
  const Budget::Level level;
  switch (statement.kind) {
    case Kind::branch:
      return execute_branch(statement, scope);
    case Kind::loop:
      return execute_loop(statement, evaluate(statement.expressions[1], *scope), 0, *scope);
    case Kind::assign_block:
    case Kind::filter_block:
      return execute_block(statement, *scope);
    case Kind::scope:
      return execute_scope(statement, *scope);
    case Kind::break_loop:
      return Flow::break_loop;
    case Kind::continue_loop:
      return Flow::continue_loop;
    case Kind::print:
    case Kind::assign:
    case Kind::macro:
    case Kind::call_block:
      break;
  }
  execute_simple(statement, scope);
  return Flow::next;
}

void Interpreter::execute_simple(const Statement& statement, const ScopeHandle& scope) {
  const Expression& first = statement.expressions[0];
  if (statement.kind == Kind::print) {
    out_.append(to_text(evaluate(first, *scope)));
  } else if (statement.kind == Kind::assign) {
    assign(first, evaluate(statement.expressions[1], *scope), *scope);
  } else if (statement.kind == Kind::macro) {
    assign(first, Macro{&statement, scope}, *scope);
  } else {
    const Value callee = operand(statement.expressions[1], 0, *scope);
    Arguments arguments = arguments_of(statement.expressions[1], *scope);
    arguments.named.set(first.value, Macro{&statement, scope});
    out_.append(to_text(call(callee, arguments)));
  }
}

Interpreter::Flow Interpreter::execute_branch(const Statement& statement, const ScopeHandle& scope) {
  for (size_t at = 0; at < statement.bodies.size(); ++at) {
    if (at == statement.expressions.size() || evaluate(statement.expressions[at], *scope).is_true()) {
      return execute(statement.bodies[at], scope);
    }
  }
  return Flow::next;
}

Interpreter::Flow Interpreter::execute_loop(const Statement& statement, const Value& items, int level,
                                            const Scope& scope) {
  const Expression& target = statement.expressions[0];
  Loop::Hooks hooks;
  if (statement.expressions.size() > 2) {
    hooks.accepts = [&](const Value& item) {
      Scope trial{.parent = &scope};
      assign(target, item, trial);
      return evaluate(statement.expressions[2], trial).is_true();
    };
  }
  if (statement.recursive) {
    hooks.recurse = [&](const Value& children) {
      return capture([&] { execute_loop(statement, children, level + 1, scope); });
    };
  }
  const auto loop = std::make_shared<Loop>(iterate(items), level, std::move(hooks));
  // Jinja runs `else` unless some round reached the end of the body.
  bool completed_a_round = false;
  while (const std::optional<Value> item = loop->next()) {
    const ScopeHandle round = inside(&scope);
    assign(target, *item, *round);
    round->variables.set(loop_name_, loop);
    const Flow flow = execute(statement.bodies[0], round);
    if (flow == Flow::break_loop) break;
    completed_a_round = completed_a_round || flow == Flow::next;
  }
  loop->finish();
  if (completed_a_round || statement.bodies.size() == 1) return Flow::next;
  return execute(statement.bodies[1], inside(&scope));
}

Interpreter::Flow Interpreter::execute_block(const Statement& statement, Scope& scope) {
  const ScopeHandle inner = inside(&scope);
  Flow flow = Flow::next;
  const Text text = capture([&] { flow = execute(statement.bodies[0], inner); });
  if (flow != Flow::next) return flow;
  inner->variables.set(Text(kBlockText), text);
  const Value result = evaluate(statement.expressions.back(), *inner);
  if (statement.kind == Kind::assign_block) {
    assign(statement.expressions[0], result, scope);
  } else {
    out_.append(to_text(result));
  }
  return Flow::next;
}

Interpreter::Flow Interpreter::execute_scope(const Statement& statement, const Scope& scope) {
  const ScopeHandle inner = inside(&scope);
  for (size_t at = 0; at < statement.expressions.size(); at += 2) {
    assign(statement.expressions[at], evaluate(statement.expressions[at + 1], scope), *inner);
  }
  return execute(statement.bodies[0], inner);
}

void Interpreter::assign(const Expression& target, const Value& value, Scope& scope) {
  line_ = target.line;
  if (target.kind == Expression::Kind::variable) {
    scope.variables.set(target.value, value);
  } else if (target.kind == Expression::Kind::attribute) {
    operand(target, 0, scope).attributes().set(target.value, value);
  } else {
    const List items = iterate(value);
    if (items.size() != target.operands.size()) {
      fail("cannot unpack {} values into {} names", items.size(), target.operands.size());
    }
    for (size_t at = 0; at < items.size(); ++at) assign(target.operands[at], items[at], scope);
  }
}

Text render(const Body& body, const Dict& variables, std::string_view source) {
  Interpreter interpreter;
  try {
    return interpreter.run(body, variables);
  } catch (const Error& error) {
    throw error_at(source, interpreter.line(), error);
  }
}

}  // namespace isotone::jinja
