#include "grammar/schema/expander.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/overloaded.h"

namespace isotone::grammar {
namespace {

constexpr size_t kMaxShapes = 2048;
constexpr size_t kMaxDepth = 200;

bool asks_for_unevaluated(const Subschema& schema) {
  return !schema.assertions.empty() &&
         std::holds_alternative<is::Unevaluated>(schema.assertions.back().claim);
}

}  // namespace

Shapes Expander::expand(const Condition& condition) {
  Shapes shapes(condition.impossible ? 0 : 1);
  std::vector<const Subschema*> outer = std::exchange(active_, {});
  for (const Term& term : condition.terms) apply(term, shapes);
  active_ = std::move(outer);
  return shapes;
}

void Expander::apply(Term term, Shapes& shapes) {
  if (shapes.empty() || (proving_ && term.negated)) return;
  const Subschema& schema = *term.schema;
  budget_.move_to(schema.place);
  budget_.spend(5 + active_.size() / 4);
  if (std::find(active_.begin(), active_.end(), &schema) != active_.end()) {
    budget_.refuse("the schema refers to itself without going into an item or a member");
  }
  if (active_.size() == kMaxDepth)
    budget_.refuse(fmt::format("references and logic nest more than {} deep", kMaxDepth));
  active_.push_back(&schema);
  const bool scoped = term.negated || asks_for_unevaluated(schema);
  for (Shape& shape : shapes) {
    if (scoped) shape.scopes.push_back(shape.evaluations.size());
  }
  if (term.negated) {
    branch(shapes, schema.assertions.size(),
           [&](size_t index, Shapes& copy) { deny(schema.assertions[index], copy); });
  } else {
    for (const Assertion& assertion : schema.assertions) affirm(assertion, shapes);
  }
  for (Shape& shape : shapes) {
    // What a failing schema looked at does not count as evaluated.
    if (term.negated) shape.evaluations.resize(shape.scopes.back());
    if (scoped) shape.scopes.pop_back();
  }
  active_.pop_back();
}

void Expander::branch(Shapes& shapes, size_t count, const std::function<void(size_t, Shapes&)>& narrow) {
  const Place* place = budget_.place();
  Shapes result;
  for (size_t index = 0; index < count && !shapes.empty(); ++index) {
    budget_.move_to(place);
    for (const Shape& shape : shapes) budget_.spend(shape.weight());
    Shapes copy = shapes;
    narrow(index, copy);
    std::erase_if(copy, [](const Shape& shape) { return shape.types == 0; });
    std::move(copy.begin(), copy.end(), std::back_inserter(result));
    budget_.move_to(place);
    if (result.size() > kMaxShapes)
      budget_.refuse(fmt::format("the value has more than {} alternative forms", kMaxShapes));
  }
  shapes = std::move(result);
}

void Expander::affirm(const Assertion& assertion, Shapes& shapes) {
  budget_.move_to(assertion.place);
  budget_.spend(1 + 5 * shapes.size());
  const auto any_of = [&](const std::vector<const Subschema*>& schemas) {
    branch(shapes, schemas.size(), [&](size_t index, Shapes& copy) { apply({schemas[index]}, copy); });
  };
  std::visit(Overloaded{[&](const is::Also& claim) { apply({claim.schema}, shapes); },
                        [&](const is::Not& claim) {
                          apply({claim.schema, true}, shapes);
                        },
                        [&](const is::AnyOf& claim) { any_of(claim.schemas); },
                        [&](const is::OneOf& claim) {
                          proving_ ? any_of(claim.schemas) : affirm_one(claim, shapes);
                        },
                        [&](const auto& /*simple*/) {
                          for (Shape& shape : shapes) affirm_simple(assertion, shape);
                          std::erase_if(shapes, [](const Shape& shape) { return shape.types == 0; });
                        }},
             assertion.claim);
}

void Expander::affirm_simple(const Assertion& assertion, Shape& shape) {
  const auto evaluates = [&] {
    if (!shape.scopes.empty()) shape.evaluations.push_back(&assertion);
  };
  const auto check = [&](const Shape::Property& property) {
    if (property.required && property.value.impossible) shape.types &= ~kObject;
  };
  std::visit(
      Overloaded{[&](const is::Type& claim) { shape.types &= claim.types; },
                 [&](const is::OneOfValues& claim) {
                   if (!shape.values) {
                     shape.values.emplace();
                     for (const Scalar& value : claim.values) shape.values->push_back(&value);
                   } else {
                     budget_.spend(5 * shape.values->size());
                     std::erase_if(*shape.values,
                                   [&](const Scalar* value) { return !claim.values.contains(*value); });
                   }
                   budget_.spend(2 * shape.values->size());
                   Types types = 0;
                   for (const Scalar* value : *shape.values) types |= value->type;
                   shape.types &= types;
                 },
                 [&](const is::Bounded& claim) {
                   NumberLimits::Bound& bound = claim.upper ? shape.numbers.high : shape.numbers.low;
                   if (claim.bound.value == bound.value ? claim.bound.exclusive
                                                        : (claim.bound.value < bound.value) == claim.upper)
                     bound = claim.bound;
                 },
                 [&](const is::Multiple& claim) {
                   std::vector<Number>& divisors = shape.numbers.divisors;
                   budget_.spend(divisors.size());
                   if (std::count(divisors.begin(), divisors.end(), claim.divisor) == 0)
                     divisors.push_back(claim.divisor);
                 },
                 [&](const is::Sized& claim) {
                   Lengths& sizes = shape.sizes(claim.type);
                   sizes = claim.upper ? Lengths{sizes.least, std::min(sizes.most, claim.size)}
                                       : Lengths{std::max(sizes.least, claim.size), sizes.most};
                   if (sizes.least > sizes.most) shape.types &= ~claim.type;
                   if (claim.type == kObject) shape.members_place = assertion.place;
                 },
                 [&](const is::Matching& claim) { shape.patterns.push_back(claim.texts); },
                 [&](const is::WithItem& claim) {
                   shape.item(claim.index, budget_).add({claim.schema});
                   evaluates();
                 },
                 [&](const is::WithItems& claim) {
                   if (claim.first > 0) shape.item(claim.first - 1, budget_);
                   for (uint32_t index = claim.first; index < shape.first_items.size(); ++index) {
                     budget_.spend(5);
                     shape.item(index, budget_).add({claim.schema});
                   }
                   budget_.spend(shape.other_items.terms.size() / 4);
                   shape.other_items.add({claim.schema});
                   evaluates();
                 },
                 [&](const is::Containing& claim) {
                   if (claim.count.least == 0 && claim.count.most == kUnbounded) return;
                   shape.contains.push_back({{claim.schema}, claim.count, assertion.place});
                 },
                 [&](const is::Unique& /*claim*/) { shape.unique = assertion.place; },
                 [&](const is::WithProperty& claim) {
                   Shape::Property& property = shape.property(claim.name, budget_);
                   property.value.add({claim.schema});
                   check(property);
                   evaluates();
                 },
                 [&](const is::Requiring& claim) {
                   Shape::Property& property = shape.property(claim.name, budget_);
                   property.required = true;
                   check(property);
                 },
                 [&](const is::WithKeys& claim) {
                   shape.key_rules.push_back({&claim.keys, {claim.schema}});
                   evaluates();
                 },
                 [&](const is::WithNames& claim) {
                   budget_.spend(shape.names.terms.size() / 4);
                   shape.names.add({claim.schema});
                 },
                 [&](const is::Listed& /*claim*/) { shape.listed = true; },
                 [&](const is::Unevaluated& claim) {
                   if (proving_) return;
                   apply_unevaluated(claim, shape);
                   evaluates();
                 },
                 [](const auto& /*logic*/) {}},
      assertion.claim);
}

// Only the branches that this shape took count as having looked, and `contains` never does. So the keyword
// may apply to more than it must, but never to less.
void Expander::apply_unevaluated(const is::Unevaluated& claim, Shape& shape) {
  KeySet keys;
  uint32_t first_item = 0;
  Types complete = 0;
  for (size_t index = shape.scopes.back(); index < shape.evaluations.size(); ++index) {
    budget_.spend(30);
    std::visit(
        Overloaded{[&](const is::WithItem& one) { first_item = std::max(first_item, one.index + 1); },
                   [&](const is::WithItems& /*one*/) { complete |= kArray; },
                   [&](const is::WithProperty& one) {
                     budget_.spend(one.name.size() / 4);
                     keys.except_names.insert(one.name);
                   },
                   [&](const is::WithKeys& one) {
                     if (one.keys.pattern) return keys.except_patterns.push_back(one.keys.pattern);
                     complete |= kObject;
                   },
                   [&](const is::Unevaluated& one) { complete |= one.type; }, [](const auto& /*other*/) {}},
        shape.evaluations[index]->claim);
  }
  if ((complete & claim.type) != 0) return;
  if (claim.type == kObject) {
    shape.key_rules.push_back({&key_sets_.emplace_back(std::move(keys)), {claim.schema}});
    return;
  }
  const size_t before = shape.evaluations.size();
  affirm_simple({.claim = is::WithItems{first_item, claim.schema}}, shape);
  shape.evaluations.resize(before);
}

}  // namespace isotone::grammar
