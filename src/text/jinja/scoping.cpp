#include "text/jinja/scoping.h"

#include <iterator>
#include <string_view>
#include <unordered_set>

namespace isotone::jinja {
namespace {

using StatementKind = Statement::Kind;

// The names that one scope mentions outside the scopes within it.
class Mentions {
 public:
  explicit Mentions(const Mentions* outer) : outer_(outer) {}

  void resolve(Body& body) {
    visit(body, true);
    // Only an inner scope can read a name before its first mention.
    if (inner_.empty()) return;
    for (Statement* statement : inner_) resolve_inside(*statement);
    body.insert(body.begin(), std::make_move_iterator(hiding_.begin()),
                std::make_move_iterator(hiding_.end()));
  }

 private:
  bool has(std::string_view name) const {
    return names_.contains(name) || (outer_ != nullptr && outer_->has(name));
  }

  void note(const Expression& expression) {
    if (expression.kind == Expression::Kind::variable) names_.insert(expression.value.text().bytes());
    for (const Expression& operand : expression.operands) note(operand);
  }

  void note_target(const Expression& target, bool unconditional) {
    if (target.kind == Expression::Kind::tuple) {
      for (const Expression& part : target.operands) note_target(part, unconditional);
    } else if (unconditional && target.kind == Expression::Kind::variable &&
               !has(target.value.text().bytes())) {
      const Expression undefined{.line = target.line, .value = Undefined{target.value.text()}};
      hiding_.push_back(
          {.kind = StatementKind::assign, .line = target.line, .expressions = {target, undefined}});
    }
    note(target);
  }

  void visit(Body& body, bool unconditional) {
    for (Statement& statement : body) {
      const std::vector<Expression>& expressions = statement.expressions;
      const StatementKind kind = statement.kind;
      if (kind == StatementKind::print || kind == StatementKind::branch ||
          kind == StatementKind::filter_block) {
        for (const Expression& expression : expressions) note(expression);
      } else if (kind != StatementKind::assign_block) {
        for (size_t at = 1; at < expressions.size(); at += 2) note(expressions[at]);
      }
      if (kind == StatementKind::assign || kind == StatementKind::assign_block ||
          kind == StatementKind::macro) {
        note_target(expressions[0], unconditional);
      }
      if (kind == StatementKind::branch) {
        for (Body& branch : statement.bodies) visit(branch, false);
      } else if (!statement.bodies.empty()) {
        inner_.push_back(&statement);
      }
    }
  }

  void resolve_inside(Statement& statement) const {
    Mentions inside(this);
    if (statement.kind == StatementKind::loop) {
      inside.note(statement.expressions[0]);
    } else if (statement.kind == StatementKind::scope) {
      for (size_t at = 0; at < statement.expressions.size(); at += 2) inside.note(statement.expressions[at]);
    }
    for (const Parameter& parameter : statement.signature.parameters) {
      inside.names_.insert(parameter.name.text().bytes());
      if (parameter.fallback) inside.note(*parameter.fallback);
    }
    inside.names_.insert({"loop", "caller", "varargs", "kwargs"});
    inside.resolve(statement.bodies[0]);
    if (statement.bodies.size() > 1) Mentions(this).resolve(statement.bodies[1]);
  }

  const Mentions* outer_;
  std::unordered_set<std::string_view> names_;
  std::vector<Statement*> inner_;
  Body hiding_;
};

}  // namespace

void hide_assigned_variables(Body& body) { Mentions(nullptr).resolve(body); }

}  // namespace isotone::jinja
