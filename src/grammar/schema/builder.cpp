#include "grammar/schema/builder.h"

#include <algorithm>
#include <set>

#include "text/json_string.h"

namespace isotone::grammar {
namespace {

bool is_plain_list(const Shape& shape) {
  return shape.items.least <= 1 && shape.items.most == kUnbounded && shape.first_items.empty() &&
         shape.contains.empty() && shape.unique == nullptr;
}

}  // namespace

std::vector<std::string> fixed_values(const Shape& shape, Budget& budget) {
  std::vector<std::string> texts;
  if (shape.values) {
    for (const Scalar* value : shape.allowed_values(budget)) {
      budget.spend(20 + value->text.size());
      texts.push_back(value->type == kString ? json_string(value->text) : value->text);
    }
    return texts;
  }
  if ((shape.types & kNull) != 0) texts.emplace_back("null");
  if ((shape.types & kTrue) != 0) texts.emplace_back("true");
  if ((shape.types & kFalse) != 0) texts.emplace_back("false");
  return texts;
}

void Builder::build(const Subschema& root) {
  Condition condition;
  condition.add({&root});
  budget_.move_to(root.place);
  value(condition);
  for (size_t index = 0; index < origins_.size(); ++index) {
    budget_.move_to(origins_[index].second);
    build_value(*origins_[index].first, result_.values[index]);
  }
  budget_.move_to(root.place);
  find_productive();
  if (!result_.values[0].machine.productive) refuse_unsatisfiable();

  std::set<const Leaf*> leaves;
  const auto finish = [&](Machine& machine) {
    machine.prune();
    for (const Machine::State& state : machine.states) {
      result_.memory_bytes += 2 * (sizeof state + state.edges.size() * sizeof(Edge));
      for (const Edge& edge : state.edges) {
        if (edge.leaf && leaves.insert(edge.leaf.get()).second)
          result_.memory_bytes += 2 * edge.leaf->memory_bytes();
      }
    }
  };
  for (CompiledValue& one : result_.values) finish(one.machine);
  for (Machine& machine : result_.containers) finish(machine);
}

const CompiledValue& Builder::value(const Condition& condition) {
  budget_.spend(20 + 4 * condition.terms.size());
  const auto [entry, added] =
      values_.try_emplace(condition.impossible ? Condition{.impossible = true} : condition);
  if (added) {
    budget_.spend(150);
    entry->second = &result_.values.emplace_back();
    origins_.emplace_back(&entry->first,
                          condition.terms.empty() ? budget_.place() : condition.terms[0].schema->place);
  }
  return *entry->second;
}

void Builder::build_value(const Condition& condition, CompiledValue& result) {
  const Place* place = budget_.place();
  std::vector<std::string> fixed;
  for (const Shape& shape : expander_.expand(condition)) {
    budget_.move_to(place);
    budget_.spend(200 + 100 * shape.numbers.size());
    for (std::string& text : fixed_values(shape, budget_)) fixed.push_back(std::move(text));
    if (shape.values) {
      for (const Scalar* one : shape.allowed_values(budget_)) {
        if (one->type == kString) result.fixed_strings.push_back(one->text);
      }
      continue;
    }
    if (LeafPointer leaf = (shape.types & kNumber) != 0 ? number_leaf(shape.numbers) : nullptr) {
      result.others.push_back({.leaf = std::move(leaf)});
    }
    if ((shape.types & kString) != 0) {
      LeafPointer leaf = text_leaf(shape.texts(budget_), Spelling::json, shape.characters, budget_);
      if (leaf) result.strings.push_back(std::move(leaf));
      result.any_string = result.any_string || (shape.patterns.empty() && shape.characters.least == 0 &&
                                                shape.characters.most == kUnbounded);
    }
    if ((shape.types & kArray) != 0 && is_plain_list(shape))
      result.list_items.push_back(&value(shape.other_items));
    if ((shape.types & kArray) != 0) result.others.push_back({.call = &build_array(shape)});
    budget_.move_to(place);
    if ((shape.types & kObject) != 0) result.objects.push_back(build_object(shape));
  }

  Machine& machine = result.machine;
  const auto add_choice = [&](Edge edge) { machine.link(Machine::kStart, std::move(edge), Machine::kEnd); };
  const auto strings =
      std::partition(fixed.begin(), fixed.end(), [](const std::string& text) { return text[0] != '"'; });
  if (strings != fixed.begin()) result.others.push_back({.leaf = literals({fixed.begin(), strings})});
  if (strings != fixed.end()) add_choice({.leaf = literals({strings, fixed.end()})});
  for (const Edge& edge : result.others) add_choice(edge);
  for (const ObjectForm& form : result.objects) add_choice({.call = form.machine});
  if (result.strings.empty()) return;
  const uint32_t opened = machine.extend(Machine::kStart, literal("\""));
  const uint32_t written = machine.add_state();
  for (const LeafPointer& leaf : result.strings) machine.link(opened, {.leaf = leaf}, written);
  machine.link(written, literal("\""), Machine::kEnd);
}

// A machine matches something if a way through it calls only machines that do.
void Builder::find_productive() {
  std::vector<Machine*> order;
  std::set<const Machine*> visited;
  std::map<const Machine*, Machine*> owners;
  for (CompiledValue& one : result_.values) owners[&one.machine] = &one.machine;
  for (Machine& machine : result_.containers) owners[&machine] = &machine;
  // Depth first, so that a machine comes after all that it calls, but for recursion.
  for (std::vector<std::pair<Machine*, bool>> stack = {{&result_.values[0].machine, false}};
       !stack.empty();) {
    const auto [machine, expanded] = stack.back();
    stack.pop_back();
    if (expanded) order.push_back(machine);
    if (!visited.insert(machine).second) continue;
    stack.emplace_back(machine, true);
    for (const Machine::State& state : machine->states) {
      for (const Edge& edge : state.edges) {
        if (edge.call != nullptr) stack.emplace_back(owners.at(edge.call), false);
      }
    }
  }
  for (bool changed = true; changed;) {
    changed = false;
    for (Machine* machine : order) {
      if (machine->productive) continue;
      machine->measure(budget_);
      changed = changed || machine->productive;
    }
  }
  for (Machine* machine : order) machine->measure(budget_);
}

// Follows required members down to the one that is at fault.
void Builder::refuse_unsatisfiable() {
  const CompiledValue* culprit = &result_.values[0];
  for (std::set<const CompiledValue*> seen; culprit->objects.size() == 1 && seen.insert(culprit).second;) {
    for (const ObjectForm::Member& member : culprit->objects[0].members) {
      if (!member.required || member.value->machine.productive) continue;
      culprit = member.value;
      break;
    }
  }
  for (size_t index = 0; index < origins_.size(); ++index) {
    if (&result_.values[index] == culprit) budget_.move_to(origins_[index].second);
  }
  budget_.refuse("no value that can be written satisfies the schema");
}

Edge Builder::literal(const std::string& text) {
  budget_.spend(40 + text.size());
  LeafPointer& leaf = literals_[text];
  if (!leaf) leaf = literals({text});
  return {.leaf = leaf};
}

uint32_t Builder::punctuate(Machine& machine, uint32_t from, const std::string& text) {
  budget_.spend(60);
  return machine.extend(machine.extend(from, literal(text)), {.leaf = whitespace_leaf()});
}

}  // namespace isotone::grammar
