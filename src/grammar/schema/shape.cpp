#include "grammar/schema/shape.h"

#include <algorithm>

#include "grammar/text/text_sets.h"

namespace isotone::grammar {

void Condition::add(Term term) {
  // A bare reference is its target, which is then compiled once. A loop of them is refused later.
  constexpr int kMostReferences = 16;
  for (int count = 0; count < kMostReferences && term.schema->assertions.size() == 1; ++count) {
    const auto* also = std::get_if<is::Also>(&term.schema->assertions[0].claim);
    if (also == nullptr) break;
    term.schema = also->schema;
  }
  const std::vector<Assertion>& assertions = term.schema->assertions;
  const auto* type = assertions.empty() ? nullptr : std::get_if<is::Type>(&assertions[0].claim);
  const bool never = type != nullptr && type->types == 0;
  if (assertions.empty() || never) {
    impossible = impossible || never != term.negated;
  } else if (std::find(terms.begin(), terms.end(), term) == terms.end()) {
    terms.push_back(term);
  }
}

void Condition::add(const Condition& other) {
  impossible = impossible || other.impossible;
  for (const Term& term : other.terms) add(term);
}

const Shape::Property* Shape::find(std::string_view name, Budget& budget) const {
  budget.spend(properties.size() * (1 + name.size() / 64) / 4);
  const auto found = std::find_if(properties.begin(), properties.end(),
                                  [&](const Property& one) { return one.name == name; });
  return found == properties.end() ? nullptr : &*found;
}

Shape::Property& Shape::property(std::string_view name, Budget& budget) {
  const Property* found = find(name, budget);
  Property& result =
      found != nullptr ? properties[found - properties.data()] : properties.emplace_back(Property{name});
  budget.spend(result.value.terms.size() / 4);
  return result;
}

Condition& Shape::item(uint32_t index, Budget& budget) {
  if (index >= first_items.size()) {
    budget.spend((index + 1 - first_items.size()) * (10 + 4 * other_items.terms.size()));
    first_items.resize(index + 1, other_items);
  }
  budget.spend(first_items[index].terms.size() / 4);
  return first_items[index];
}

Condition Shape::condition_of(const Property& property, Budget& budget) const {
  Condition condition = property.value;
  for (const KeyRule& rule : key_rules) {
    budget.spend(condition.terms.size() / 4);
    if (rule.keys->contains(property.name, budget)) condition.add(rule.value);
  }
  return condition;
}

bool Shape::allows(const Scalar& value, Budget& budget) const {
  if ((types & value.type) == 0) return false;
  budget.spend(1 + 100 * numbers.size() + (1 + patterns.size()) * value.text.size());
  if (value.type == kNumber) return numbers.allows(value.number);
  const auto matches = [&](const TextSet& set) { return set->matches(value.text); };
  return value.type != kString || (characters.allows(code_points(value.text).size()) &&
                                   std::all_of(patterns.begin(), patterns.end(), matches));
}

std::vector<const Scalar*> Shape::allowed_values(Budget& budget) const {
  std::vector<const Scalar*> allowed = *values;
  std::erase_if(allowed, [&](const Scalar* value) { return !allows(*value, budget); });
  return allowed;
}

TextSet Shape::texts(Budget& budget) const {
  TextSet result = any_text();
  for (const TextSet& pattern : patterns) result = both(result, pattern, budget);
  return result;
}

size_t Shape::weight() const {
  size_t terms = other_items.terms.size() + names.terms.size();
  for (const Property& one : properties) terms += 1 + one.value.terms.size();
  for (const Condition& one : first_items) terms += 1 + one.terms.size();
  return 30 + 2 * terms + (values ? values->size() : 0) + numbers.size() + patterns.size() + contains.size() +
         key_rules.size() + evaluations.size();
}

}  // namespace isotone::grammar
