#include <utility>

#include "base/fail.h"
#include "grammar/expression_node.h"
#include "grammar/text/text_sets.h"

namespace isotone::grammar {
namespace {

using Kind = ExpressionNode::Kind;

constexpr size_t kMaxStates = 1'000'000;
constexpr size_t kMaxEdges = 2 * kMaxStates;

// A part may occur many times in an expression, and is copied for each.
struct Flat : Machine {
  size_t edges = 0;  // of the expression's own
};

Expression make(ExpressionNode node) { return std::make_shared<const ExpressionNode>(std::move(node)); }

// No edge that it adds enters `from` or leaves `to`, so alternatives can share both.
void add(Flat& machine, const ExpressionNode& node, uint32_t from, uint32_t to);

uint32_t add_after(Flat& machine, const Expression& part, uint32_t from) {
  const uint32_t to = machine.add_state();
  add(machine, *part, from, to);
  return to;
}

void add_list(Flat& machine, const ExpressionNode& node, uint32_t from, uint32_t to) {
  // Where the list is while no item has been written, and after any has.
  uint32_t before_any = from;
  uint32_t after_some = machine.add_state();
  for (const ListItem& item : node.items) {
    const uint32_t ready = add_after(machine, node.parts[0], after_some);
    machine.link(before_any, {}, ready);
    const uint32_t written = add_after(machine, item.expression, ready);
    if (item.required) {
      before_any = machine.add_state();
    } else {
      machine.link(after_some, {}, written);
    }
    after_some = written;
  }
  machine.link(before_any, {}, to);
  machine.link(after_some, {}, to);
}

void add(Flat& machine, const ExpressionNode& node, uint32_t from, uint32_t to) {
  if (machine.states.size() > kMaxStates || machine.edges > kMaxEdges) {
    fail_usage("the reply's grammar has more than {} states or {} transitions; offer fewer or simpler tools",
               kMaxStates, kMaxEdges);
  }
  switch (node.kind) {
    case Kind::edge:
      ++machine.edges;
      return machine.link(from, node.edge, to);
    case Kind::sequence:
      for (const Expression& part : node.parts) from = add_after(machine, part, from);
      return machine.link(from, {}, to);
    case Kind::choice:
      for (const Expression& part : node.parts) add(machine, *part, from, to);
      return;
    case Kind::one_or_more: {
      const uint32_t before = machine.extend(from, {});
      const uint32_t after = add_after(machine, node.parts[0], before);
      machine.link(after, {}, before);
      return machine.link(after, {}, to);
    }
    case Kind::list:
      return add_list(machine, node, from, to);
  }
}

}  // namespace

Expression expression_of(Edge edge, std::shared_ptr<const void> owner) {
  return make({.edge = std::move(edge), .owner = std::move(owner)});
}

Machine flatten(const ExpressionNode& root) {
  Flat machine;
  add(machine, root, Machine::kStart, Machine::kEnd);
  return std::move(static_cast<Machine&>(machine));
}

Expression literal(std::string_view text) { return expression_of({.leaf = literals({std::string(text)})}); }

Expression token(int32_t id) {
  if (id < 0) fail("a grammar names the token {}", id);
  return expression_of({.token = id});
}

Expression whitespace() { return expression_of({.leaf = whitespace_leaf()}); }

Expression text(const FreeText& options) { return text_until("", options); }

Expression text_until(std::string_view terminator, const FreeText& options) {
  Budget budget("the reply's grammar");
  const TextSet set = avoiding(options.without, terminator, budget);
  Expression run = expression_of({.leaf = text_leaf(set, Spelling::plain, {}, budget)});
  if (!options.tokens.empty()) {
    std::vector<Expression> tokens;
    for (const int32_t id : options.tokens) tokens.push_back(token(id));
    run = sequence({run, zero_or_more(sequence({choice(std::move(tokens)), run}))});
  }
  return sequence({run, literal(terminator)});
}

Expression sequence(std::vector<Expression> parts) {
  return make({.kind = Kind::sequence, .parts = std::move(parts)});
}

Expression choice(std::vector<Expression> alternatives) {
  if (alternatives.empty()) fail("a grammar has a choice without alternatives");
  return make({.kind = Kind::choice, .parts = std::move(alternatives)});
}

Expression optional(Expression part) { return choice({std::move(part), sequence({})}); }

Expression zero_or_more(Expression part) { return optional(one_or_more(std::move(part))); }

Expression one_or_more(Expression part) {
  return make({.kind = Kind::one_or_more, .parts = {std::move(part)}});
}

Expression list(std::vector<ListItem> items, Expression separator) {
  return make({.kind = Kind::list, .parts = {std::move(separator)}, .items = std::move(items)});
}

}  // namespace isotone::grammar
