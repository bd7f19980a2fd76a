// The state of one rendering. evaluate.cpp has its expressions, and execute.cpp its statements.
#pragma once

#include <memory>
#include <vector>

#include "text/jinja/syntax.h"
#include "text/jinja/value.h"

namespace isotone::jinja {

// The variables of the template, of a macro's call, or of one round of a loop. An assignment
// never reaches an outer scope. The parent outlives the scope.
struct Scope {
  const Scope* parent = nullptr;
  Dict variables;
};

class Interpreter {
 public:
  Text run(const Body& body, const Dict& variables);
  // Where the latest operation is in the template.
  int line() const { return line_; }

 private:
  using ScopeHandle = std::shared_ptr<Scope>;
  enum class Flow { next, break_loop, continue_loop };

  static ScopeHandle inside(const Scope* parent);

  Value evaluate(const Expression& expression, const Scope& scope);
  // Evaluates an operand of `parent`, and returns to the parent's line.
  Value operand(const Expression& parent, size_t index, const Scope& scope);
  static Value variable(const Expression& expression, const Scope& scope);
  Value sequence(const Expression& expression, const Scope& scope);
  Value dict(const Expression& expression, const Scope& scope);
  Value member(const Expression& expression, const Scope& scope);
  Value slice(const Expression& expression, const Scope& scope);
  Value invocation(const Expression& expression, const Scope& scope);
  Value application(const Expression& expression, const Scope& scope);
  Value unary(const Expression& expression, const Scope& scope);
  Value logical(const Expression& expression, const Scope& scope);
  Value concatenation(const Expression& expression, const Scope& scope);
  Value arithmetic(const Expression& expression, const Scope& scope);
  Value comparison(const Expression& expression, const Scope& scope);
  Value conditional(const Expression& expression, const Scope& scope);

  Arguments arguments_of(const Expression& expression, const Scope& scope);
  Value call(const Value& callee, const Arguments& arguments);
  Value call_macro(const Macro& macro, const Arguments& arguments);
  Value make_namespace(const Dict& initial);

  Flow execute(const Body& body, const ScopeHandle& scope);
  Flow execute(const Statement& statement, const ScopeHandle& scope);
  void execute_simple(const Statement& statement, const ScopeHandle& scope);
  Flow execute_branch(const Statement& statement, const ScopeHandle& scope);
  Flow execute_loop(const Statement& statement, const Value& items, int level, const Scope& scope);
  Flow execute_block(const Statement& statement, Scope& scope);
  Flow execute_scope(const Statement& statement, const Scope& scope);
  void assign(const Expression& target, const Value& value, Scope& scope);

  // What `action` prints, kept from the output.
  template <class Action>
  Text capture(Action action) {
    Text outer = std::exchange(out_, Text());
    action();
    return std::exchange(out_, std::move(outer));
  }

  Value loop_name_ = Text("loop");
  std::vector<std::unique_ptr<Dict>> namespaces_;
  Budget::Memory memory_;
  Text out_;
  int line_ = 1;
};

}  // namespace isotone::jinja
